from clawmini_cli.main import main

main()
