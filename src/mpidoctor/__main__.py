from mpidoctor.cli.main import console

console()
