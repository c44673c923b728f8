from perfsuite.cli import main

main()
