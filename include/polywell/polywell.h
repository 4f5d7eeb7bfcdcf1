#pragma once

// All of the C++ API, apart from polywell/dlpack.h. See docs/cpp-api.md.

#include "polywell/bundle.h"
#include "polywell/call.h"
#include "polywell/checkpoint.h"
#include "polywell/device.h"
#include "polywell/dtype.h"
#include "polywell/error.h"
#include "polywell/fusion.h"
#include "polywell/ops.h"
#include "polywell/plan.h"
#include "polywell/replay.h"
#include "polywell/settings.h"
#include "polywell/simulation.h"
#include "polywell/tensor.h"
#include "polywell/view.h"
