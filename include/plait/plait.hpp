// All of plait's C++ interface. Every call is safe from any thread.
#pragma once

#include <plait/error.hpp>
#include <plait/model.hpp>
#include <plait/report.hpp>
#include <plait/runtime.hpp>
#include <plait/tensor.hpp>
