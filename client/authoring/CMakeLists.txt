zkmcp_module(client_authoring PUBLIC client_gateway PRIVATE Boost::headers)
