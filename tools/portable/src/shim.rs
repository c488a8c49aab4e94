//! The door to `shim/shim.cpp`.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Has the shim do what `request` says to the bitcode in `inputs`. Returns its reply and the new
/// bitcode.
#[cfg(feature = "llvm")]
#[allow(unsafe_code, reason = "this is the edge to LLVM")]
pub fn call<T: DeserializeOwned>(
    request: &Value,
    inputs: &[&[u8]],
) -> Result<(T, Vec<u8>), String> {
    use std::ffi::c_void;

    #[repr(C)]
    struct Bytes(*const u8, usize);

    #[derive(serde::Deserialize)]
    struct Answer {
        errors: Vec<String>,
        reply: Value,
    }

    unsafe extern "C" {
        fn sotrim_portable(
            request: Bytes,
            inputs: *const Bytes,
            count: usize,
            sink: *mut c_void,
            output: unsafe extern "C" fn(*mut c_void, Bytes),
        );
    }
    unsafe extern "C" fn push(sink: *mut c_void, bytes: Bytes) {
        unsafe {
            (*sink.cast::<Vec<Vec<u8>>>())
                .push(std::slice::from_raw_parts(bytes.0, bytes.1).to_vec())
        }
    }

    let request = request.to_string();
    let outputs = sotrim_aot::llvm::guarded(|| {
        let lend = |bytes: &[u8]| Bytes(bytes.as_ptr(), bytes.len());
        let inputs: Vec<_> = inputs.iter().map(|input| lend(input)).collect();
        let mut outputs: Vec<Vec<u8>> = Vec::new();
        let sink = (&raw mut outputs).cast();
        // SAFETY: the bytes outlive the call, and the sink has the type that `push` expects, which
        // copies a string.
        unsafe {
            sotrim_portable(
                lend(request.as_bytes()),
                inputs.as_ptr(),
                inputs.len(),
                sink,
                push,
            )
        };
        outputs
    })?;
    let [answer, bitcode] = <[Vec<u8>; 2]>::try_from(outputs).expect("the shim has two outputs");
    let answer: Answer = serde_json::from_slice(&answer).map_err(|cause| cause.to_string())?;
    if !answer.errors.is_empty() {
        return Err(answer.errors.join("\n"));
    }
    Ok((
        serde_json::from_value(answer.reply).map_err(|cause| cause.to_string())?,
        bitcode,
    ))
}

#[cfg(feature = "llvm")]
pub use sotrim_aot::llvm::compile_text;

#[cfg(not(feature = "llvm"))]
const NO_LLVM: &str = "portable bitcode needs LLVM, and this sotrim was built without it";

#[cfg(not(feature = "llvm"))]
pub fn call<T: DeserializeOwned>(_: &Value, _: &[&[u8]]) -> Result<(T, Vec<u8>), String> {
    Err(NO_LLVM.into())
}

#[cfg(not(feature = "llvm"))]
pub fn compile_text(_: &str) -> Result<Vec<u8>, String> {
    Err(NO_LLVM.into())
}
