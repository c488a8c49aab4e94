//! The files under `docs/figures`. The corpus writes each as a whole, so none holds any other text.

use std::fs;
use std::path::Path;

use crate::Result;

pub struct FigurePage {
    file: &'static str,
    title: &'static str,
    command: &'static str,
    /// The page under `docs` that gives the method.
    method: &'static str,
}

pub const SIZES: FigurePage = FigurePage {
    file: "sizes.md",
    title: "Sizes beside lld",
    command: "scripts/corpus",
    method: "results.md",
};
pub const PASSES: FigurePage = FigurePage {
    file: "passes.md",
    title: "What each pass is worth",
    command: "scripts/corpus --passes",
    method: "results.md",
};
pub const PEERS: FigurePage = FigurePage {
    file: "peers.md",
    title: "Speed beside other linkers",
    command: "scripts/corpus --peers",
    method: "speed.md",
};
pub const PEERS_PLOT: &str = "peers.svg";

impl FigurePage {
    pub fn write(&self, folder: &Path, tables: &str) -> Result<()> {
        let FigurePage {
            file,
            title,
            command,
            method,
        } = self;
        let source =
            format!("`{command}` writes this file. [{method}](../{method}) gives the method.");
        write_file(
            folder,
            file,
            format!("# {title}\n\n{source}\n\n{}\n", tables.trim_end()),
        )
    }
}

pub fn write_file(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
    let path = folder.join(name);
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, contents));
    written.map_err(|cause| format!("{}: {cause}", path.display()).into())
}
