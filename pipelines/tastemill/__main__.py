from tastemill.cli import main

main()
