from spanjury_cli.app import main

main()
