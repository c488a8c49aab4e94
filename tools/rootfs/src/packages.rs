//! A root with a package manager is no closed world.

use std::path::Path;

use crate::tree::Tree;

/// Each one's program, and its lists of installed packages, with which it can also work on the root
/// from outside.
const MANAGERS: [(&str, &[&str]); 9] = [
    ("dpkg", &["/var/lib/dpkg/status"]),
    (
        "apk",
        &["/lib/apk/db/installed", "/usr/lib/apk/db/installed"],
    ),
    (
        "rpm",
        &["/var/lib/rpm", "/usr/lib/sysimage/rpm", "/usr/share/rpm"],
    ),
    ("opkg", &["/var/lib/opkg/status", "/usr/lib/opkg/status"]),
    ("pacman", &["/var/lib/pacman/local"]),
    ("xbps-install", &["/var/db/xbps"]),
    ("emerge", &["/var/db/pkg"]),
    ("nix", &["/nix/var/nix/db"]),
    ("conda", &["/opt/conda/conda-meta"]),
];

const PROGRAM_FOLDERS: [&str; 5] = ["/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/local/bin"];

pub fn warning(tree: &Tree) -> Option<String> {
    MANAGERS.iter().find_map(|(name, databases)| {
        let programs = PROGRAM_FOLDERS.iter().map(|folder| Path::new(folder).join(name));
        let found = programs.chain(databases.iter().map(Into::into)).find(|path| tree.resolve(path).is_some())?;
        Some(format!(
            "the root has the package manager {name} ({}); after --drop-exports, what is installed or upgraded later \
             may not start, and may break what is there",
            found.display()
        ))
    })
}
