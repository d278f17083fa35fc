from hydrowatch.cli import main

main()
