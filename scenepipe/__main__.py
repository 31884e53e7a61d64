from scenepipe.cli.main import main

main()
