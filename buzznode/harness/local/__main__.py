from buzznode.harness.local import main

main([])
