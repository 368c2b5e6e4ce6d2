from dualgap.cli import main

main(prog_name="dualgap")
