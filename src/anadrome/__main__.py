from anadrome.cli import main

main()
