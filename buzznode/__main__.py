from buzznode.cli.main import main

main()
