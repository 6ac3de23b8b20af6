tailfin_library(tailfin_explain PUBLIC tailfin_analysis PRIVATE Boost::headers)
