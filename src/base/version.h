#pragma once

#define DNNTRAIN_VERSION "0.1.0"
