//! Compiles the IR that sotrim itself adds to a library.

use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::targets::FileType;
use sotrim_lift::bitcode::Level;

use crate::llvm::guard;

/// The object for a module in LLVM's text form. The user's options do not apply to it.
pub fn compile_text(module: &str) -> Result<Vec<u8>, String> {
    let terminated = format!("{module}\0");
    let (object, _) = guard::run(|llvm| {
        llvm.set_options(std::iter::empty())?;
        let context = Context::create();
        let text = MemoryBuffer::create_from_memory_range_copy(terminated.as_bytes(), "sotrim");
        let module = llvm.check(context.create_module_from_ir(text))?;
        let object = llvm
            .target_machine(&module, Level::O2)?
            .write_to_memory_buffer(&module, FileType::Object);
        Some(llvm.check(object)?.as_slice().to_vec())
    })?;
    Ok(object)
}

/// Runs a job that calls LLVM itself: alone, with LLVM's own options, and with a crash turned into
/// an error.
pub fn guarded<T: Send>(job: impl FnOnce() -> T + Send) -> Result<T, String> {
    guard::run(|llvm| llvm.set_options(std::iter::empty()).map(|()| job()))
        .map(|(result, _)| result)
}
