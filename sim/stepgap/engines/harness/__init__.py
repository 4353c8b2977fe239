"""What running any real engine involves: sleeping nodes, clocks, shared limits and warming up."""
