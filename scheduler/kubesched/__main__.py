from kubesched.cli._main import main

raise SystemExit(main())
