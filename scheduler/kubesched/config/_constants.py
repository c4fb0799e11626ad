"""Values that flags share with the code behind them. `--help` must not have to import that code."""

MAX_INT32 = (1 << 31) - 1
PLAIN_PORT = 10251
PROVIDERS = ("DefaultProvider", "ClusterAutoscalerProvider")
OPEN_PATHS = ("/healthz", "/readyz", "/livez")
MAX_UNSCHEDULABLE_SECONDS = 300.0
MAX_COPIES = 10_000
