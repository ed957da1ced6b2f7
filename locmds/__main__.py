from locmds.cli.main import main

main()
