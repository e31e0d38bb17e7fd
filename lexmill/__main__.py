from lexmill.cli import main

main()
