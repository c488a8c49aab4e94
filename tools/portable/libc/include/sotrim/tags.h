/* Marks on types. Each is a typedef, which the debug information of C and of C++ shows to shim/types.h. */
#pragma once

/* Native code knows the type with another layout. */
#define __OWN(name) typedef name __sotrim_own_##name
#define __OWN_STRUCT(tag) typedef struct tag __sotrim_own_##tag
/* The type has the native contents, with room to spare. */
#define __ROOMY(name) typedef name __sotrim_roomy_##name
#define __ROOMY_STRUCT(tag) typedef struct tag __sotrim_roomy_##tag
/* With __OWN: every target passes it alike as an argument. */
#define __AS_ARGUMENT(name) typedef name __sotrim_argument_##name
