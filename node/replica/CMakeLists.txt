zkmcp_module(node_replica PUBLIC ledger_core)
