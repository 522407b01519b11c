#pragma once

#include <stoker/batch.hpp>
#include <stoker/collate.hpp>
#include <stoker/config.hpp>
#include <stoker/device.hpp>
#include <stoker/dlpack.hpp>
#include <stoker/dtype.hpp>
#include <stoker/error.hpp>
#include <stoker/features.hpp>
#include <stoker/frame.hpp>
#include <stoker/loader.hpp>
#include <stoker/registry.hpp>
#include <stoker/scalar.hpp>
#include <stoker/shape.hpp>
#include <stoker/tensor.hpp>
#include <stoker/transfer.hpp>
