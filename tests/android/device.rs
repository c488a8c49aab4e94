//! The ABIs of the Android roots that `scripts/test-android` names.

use std::path::PathBuf;

use crate::support::{Sandbox, Target, execute};

pub struct Device {
    pub sandbox: Sandbox,
    pub abi: &'static str,
    pub level: u32,
    pub root: PathBuf,
    /// The folder of the system's libraries.
    pub libraries: PathBuf,
    loader: &'static str,
}

/// Each with the launcher built.
pub fn devices() -> Vec<Device> {
    let variable = |name| std::env::var(name).expect("scripts/test-android sets it");
    let level = variable("SOTRIM_ANDROID_LEVEL")
        .parse()
        .expect("the level is a number");
    let mut devices = Vec::new();
    for root in std::env::split_paths(&variable("SOTRIM_ANDROID_ROOTS")) {
        let before = devices.len();
        for (folder, loader) in [("system/lib64", "linker64"), ("system/lib", "linker")] {
            let libraries = root.join(folder);
            let Ok(libc) = std::fs::read(libraries.join("libc.so")) else {
                continue;
            };
            let (name, abi) = match libc[18] {
                183 => ("aarch64", "arm64-v8a"),
                62 => ("x86_64", "x86_64"),
                40 => ("arm", "armeabi-v7a"),
                3 => ("i686", "x86"),
                other => panic!("{} is for the machine {other}", libraries.display()),
            };
            let target = Target::ALL.iter().find(|it| it.name == name).unwrap();
            let (sandbox, root) = (Sandbox::new(target), root.clone());
            devices.push(Device {
                sandbox,
                abi,
                level,
                root,
                libraries,
                loader,
            });
        }
        assert!(
            devices.len() > before,
            "{} has no system/lib/libc.so",
            root.display()
        );
    }
    devices.iter().for_each(Device::build_launcher);
    let abis: Vec<_> = devices.iter().map(|device| device.abi).collect();
    println!("at level {level}, on {}", abis.join(", "));
    devices
}

impl Device {
    pub fn triple(&self, level: u32) -> String {
        self.sandbox.target.android_triple(level)
    }

    /// clang, with the root's libraries in place of the NDK's.
    pub fn clang(&self) -> String {
        let (triple, libraries) = (self.triple(self.level), self.libraries.display());
        format!(
            "clang-22 --target={triple} -w -fPIC -funwind-tables -nostdlib -fuse-ld=lld -L{libraries}"
        )
    }

    fn build_launcher(&self) {
        self.sandbox.write("launcher.c", include_str!("launcher.c"));
        self.sandbox.tool(&format!(
            "{} -O1 -pie -rdynamic -Wl,--allow-shlib-undefined,-dynamic-linker,/system/bin/{} launcher.c -lc -ldl -o launcher",
            self.clang(),
            self.loader
        ));
    }

    /// What `library` prints, and then what its `run` returns. The loader looks in the folder `first`
    /// before the system's.
    #[track_caller]
    pub fn run(&self, library: &str, first: &str) -> String {
        let sandbox = &self.sandbox;
        let mut qemu = sandbox.command(sandbox.target.qemu);
        qemu.arg("-L").arg(&self.root).arg("-E");
        qemu.arg(format!("LD_LIBRARY_PATH={}", sandbox.path(first).display()));
        let outcome = execute(
            qemu.arg(sandbox.path("launcher"))
                .arg(sandbox.path(library)),
        );
        // It only warns of much that a later release refuses.
        let complains = |line: &str| line.contains("WARNING: linker") && line.contains(".so");
        assert!(!outcome.stderr.lines().any(complains), "{outcome:?}");
        outcome.success()
    }
}
