zkmcp_module(os PUBLIC base PRIVATE $<BUILD_INTERFACE:Boost::headers>)
