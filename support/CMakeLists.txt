polywell_layer(support LIBRARIES fmt::fmt spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
