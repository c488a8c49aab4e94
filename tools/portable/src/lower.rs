//! From a portable library to the inputs of a link for one target.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::format::{Optimisation, PortableLibrary};
use crate::{Error, InstallMachine, InstallTarget, mips, runtime, shim, unwinding};

/// For LLVM, here and in the link. By itself it would inline bodies of twelve times this cost at a
/// hot call, which makes Lua 5% larger and no faster.
pub const INLINING_BY_COUNTS: &str = "-hot-callsite-threshold=250";

/// No back end takes a coroutine that is not split.
const LEAST_PASSES: &str = "coro-cond(cgscc(coro-split),coro-cleanup),\
    function(sroa,instcombine<no-verify-fixpoint>,simplifycfg),globaldce";

/// A target, with the CPU of one device.
#[derive(Clone, Debug)]
pub struct Device {
    pub target: InstallTarget,
    pub cpu: String,
    pub features: String,
}

pub struct Lowered {
    /// What clang would have made of the sources for the device, with `-flto`.
    pub bitcode: Vec<u8>,
    /// Start-up code and arithmetic helpers, of which a link keeps what is used.
    pub runtime: Vec<u8>,
    pub has_thread_locals: bool,
    /// The functions that count, or whose counts were used, in the order of their counters.
    pub counted: Vec<CountedFunction>,
}

/// What a lowering does about how often code runs.
#[derive(Clone, Copy, Debug)]
pub enum Counting<'a> {
    Nothing,
    /// The code adds to the array `__sotrim_counters`, which the link must define.
    Instrument,
    /// The module is compiled for size, apart from the functions that the counts show to be hot.
    /// `scratch` is a file that may be written.
    Follow {
        counts: &'a [CountedFunction],
        scratch: &'a str,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountedFunction {
    /// It holds only within one library.
    pub name: String,
    /// Of its control flow.
    pub hash: u64,
    pub counts: Vec<u64>,
}

impl Device {
    /// The object for a module in LLVM's text form that names no triple.
    pub fn compile(&self, module: &str) -> Result<Vec<u8>, String> {
        shim::compile_text(&format!(
            "target triple = {:?}\n{module}",
            self.target.llvm_triple()
        ))
    }

    /// `features` is a list such as `+neon,-d32`.
    pub fn new(target: InstallTarget, cpu: Option<&str>, features: &str) -> Result<Device, Error> {
        let asked = features.split(',').filter(|feature| !feature.is_empty());
        if let Some(feature) = asked
            .clone()
            .find(|feature| !feature.starts_with(['+', '-']))
        {
            return Err(Error::Usage(format!(
                "the feature {feature} must start with + or -"
            )));
        }
        let baseline = target.baseline();
        let is_mips = target.machine == InstallMachine::Mipsel;
        if is_mips && mips::adapter().is_none() {
            return Err(Error::Refused(
                "this sotrim was built without support for MIPS".into(),
            ));
        }
        // A named CPU brings its own features, but those for MIPS describe the ABI.
        let implied = if cpu.is_none() || is_mips {
            baseline.features
        } else {
            ""
        };
        let implied = implied.split(',').filter(|feature| !feature.is_empty());
        let features = implied.chain(asked).collect::<Vec<_>>().join(",");
        let device = Device {
            target,
            cpu: cpu.unwrap_or(baseline.cpu).into(),
            features,
        };
        let blame = if cfg!(feature = "llvm") {
            Error::Usage
        } else {
            Error::Refused
        };
        shim::call::<IgnoredAny>(&device.request("check_machine"), &[]).map_err(blame)?;
        Ok(device)
    }

    fn request(&self, task: &str) -> Value {
        json!({
            "task": task,
            "triple": self.target.llvm_triple(),
            "cpu": self.cpu,
            "features": self.features,
            "required_features": self.target.required_features(),
        })
    }

    /// With `optimise`, this also does what a compiler does before a link, at the library's own
    /// level.
    pub fn lower(
        &self,
        library: &PortableLibrary,
        optimise: bool,
        counting: Counting<'_>,
    ) -> Result<Lowered, String> {
        #[derive(Deserialize)]
        struct LowerReply {
            registers_handlers: bool,
            has_thread_locals: bool,
            unwinds: bool,
            #[serde(default)]
            counted: Vec<CountedFunction>,
        }
        let portable = library
            .bitcode(self.target.machine)
            .map_err(|fault| fault.to_string())?;
        let mut request = self.request("lower");
        let level = match counting {
            Counting::Follow { .. } => Optimisation::Oz,
            Counting::Nothing | Counting::Instrument => library.header.optimisation,
        };
        request["passes"] = if optimise && level != Optimisation::O0 {
            // LLVM's propagation of called values tells functions apart by name, and never ends if
            // they have none.
            format!("name-anon-globals,lto-pre-link<{level:?}>").into()
        } else {
            LEAST_PASSES.into()
        };
        request["instrument"] = matches!(counting, Counting::Instrument).into();
        if let Counting::Follow { counts, scratch } = counting {
            request["profile"] =
                json!({ "counts": counts, "scratch": scratch, "options": [INLINING_BY_COUNTS] });
        }
        request["constants"] = json!({
            "__sotrim_machine": crate::target::Port::of(self.target.machine).number,
            "__sotrim_elf_machine": self.target.elf_machine(),
            "__sotrim_android": self.target.android.unwrap_or(0),
        });
        let renames = self
            .target
            .libc_names()
            .into_iter()
            .map(|(portable, native)| (portable, native.into()));
        request["renames"] = renames.collect::<Map<_, _>>().into();
        request["imports"] = json!(library.header.imports);
        let mut inputs = vec![portable.as_slice()];
        if self.target.machine == InstallMachine::Mipsel {
            inputs.extend(mips::adapter());
        }
        let (reply, bitcode): (LowerReply, _) = shim::call(&request, &inputs)?;
        let mut text = runtime::source(self, reply.registers_handlers);
        if let Some(arch) = self.target.arch().filter(|_| reply.unwinds) {
            text += "\n";
            text += &unwinding::source(arch, self.target.android.is_some());
        }
        let runtime = shim::compile_text(&text)?;
        Ok(Lowered {
            bitcode,
            runtime,
            has_thread_locals: reply.has_thread_locals,
            counted: reply.counted,
        })
    }
}
