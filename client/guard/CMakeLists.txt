zkmcp_module(client_guard PUBLIC client_audit)
