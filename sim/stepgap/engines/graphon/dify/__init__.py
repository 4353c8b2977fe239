"""`dify-sim`: Graphon's model as each release of Dify ships it."""
