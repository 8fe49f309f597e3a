from lucflow.cli import main

main()
