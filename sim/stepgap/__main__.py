from stepgap.cli import main

main()
