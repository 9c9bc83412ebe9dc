// All of plait's C++ interface. Every call is safe from any thread.
#pragma once

#include <plait/device_tensor.hpp>
#include <plait/engine.hpp>
#include <plait/error.hpp>
#include <plait/function.hpp>
#include <plait/generate.hpp>
#include <plait/model.hpp>
#include <plait/process.hpp>
#include <plait/profile.hpp>
#include <plait/report.hpp>
#include <plait/runtime.hpp>
#include <plait/tensor.hpp>
#include <plait/trace.hpp>
