from drsweep.cli.app import main

main()
