from warmprefix.cli import main

main()
