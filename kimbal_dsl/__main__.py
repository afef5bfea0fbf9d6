from kimbal_dsl.cli.main import main

main()
