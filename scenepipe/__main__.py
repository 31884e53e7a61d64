from scenepipe.cli import main

main()
