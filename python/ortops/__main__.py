from ortops._cli import main

raise SystemExit(main())
