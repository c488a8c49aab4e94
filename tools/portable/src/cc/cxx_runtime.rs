//! libc++ and libc++abi as portable bitcode, which `scripts/cxx-runtime` builds.

use std::env;
use std::path::PathBuf;

use crate::Error;

/// Changes whenever a runtime that was built before no longer suits the compiler or the installer.
/// `scripts/cxx-runtime` writes a file of this name.
const EDITION: &str = "edition-1";

/// What the runtime and clang's own code take from the system, beyond what the headers declare.
pub const SYSTEM_SYMBOLS: [&str; 12] = [
    "__cxa_atexit",
    "__cxa_thread_atexit_impl",
    "__dso_handle",
    "__gnu_unwind_frame",
    "_Unwind_GetIPInfo",
    "_Unwind_GetLanguageSpecificData",
    "_Unwind_GetRegionStart",
    "_Unwind_Resume_or_Rethrow",
    "_Unwind_SetGR",
    "_Unwind_SetIP",
    "_Unwind_VRS_Get",
    "_Unwind_VRS_Set",
];

/// What builds pass to `-l` for the libraries that the runtime takes the place of.
pub const LIBRARY_NAMES: [&str; 8] = [
    "stdc++",
    "stdc++fs",
    "supc++",
    "c++",
    "c++abi",
    "c++_static",
    "c++_shared",
    "atomic",
];

pub struct CxxRuntime {
    pub folder: PathBuf,
}

impl CxxRuntime {
    pub fn find() -> Result<CxxRuntime, Error> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let data = variable("XDG_DATA_HOME")
            .map(PathBuf::from)
            .unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".local/share"));
        let folder =
            variable("SOTRIM_CXX_RUNTIME").map_or_else(|| data.join("sotrim/c++"), PathBuf::from);
        if !folder.join(EDITION).is_file() {
            return Err(Error::NoCxxRuntime(folder));
        }
        Ok(CxxRuntime { folder })
    }

    pub fn headers(&self) -> PathBuf {
        self.folder.join("include")
    }

    pub fn archive(&self) -> PathBuf {
        self.folder.join("libc++.a")
    }
}

/// Whether the symbol has the linkage of C++.
pub fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z")
}

/// The name as the source spells it.
pub fn readable(name: &str) -> String {
    let symbol = cpp_demangle::Symbol::new(name)
        .ok()
        .filter(|_| is_mangled(name));
    symbol
        .and_then(|symbol| symbol.demangle().ok())
        .unwrap_or_else(|| name.into())
}
