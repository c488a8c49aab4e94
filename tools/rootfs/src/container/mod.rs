//! Container images: OCI image layouts, and what `docker save` writes.
//!
//! Both are files that name each other. `index.json` lists manifests, perhaps through other
//! indices, and a manifest lists a configuration and layers. Docker's `manifest.json` lists the last
//! two itself. Newer versions of Docker write both.

mod read;
mod write;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::Root;
use crate::tree::Tree;

const LAYOUT: &str = "oci-layout";
const INDEX: &str = "index.json";
const DOCKER_MANIFEST: &str = "manifest.json";

pub struct Container {
    images: Vec<Image>,
    index: Option<Value>,
    /// The indices and manifests that `index` leads to, by their digests.
    documents: BTreeMap<String, Document>,
    /// Each entry of Docker's manifest, with an index into `images`.
    docker_entries: Vec<(Value, usize)>,
}

struct Document {
    json: Value,
    /// An index into [`Container::images`], for a manifest of something that runs.
    image: Option<usize>,
}

struct Image {
    config: Value,
    config_path: String,
    /// Lowest first, as in the tree's own list.
    layer_paths: Vec<String>,
    tree: Arc<Tree>,
}

impl Container {
    pub fn roots(&self) -> Vec<Root> {
        let root = |(index, image): (usize, &Image)| {
            let machine = image.config["architecture"].as_str().unwrap_or_default();
            let machine = machine.replace(|it: char| !it.is_ascii_alphanumeric(), "");
            Root {
                label: match self.images.len() {
                    1 => String::new(),
                    _ => format!("{}-{machine}", index + 1),
                },
                tree: image.tree.clone(),
            }
        };
        self.images.iter().enumerate().map(root).collect()
    }
}

/// Where a layout keeps the blob of a digest such as `sha256:1f…`.
fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replacen(':', "/", 1))
}

fn digest_in(descriptor: &Value) -> &str {
    descriptor["digest"].as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Passes bytes on, and finds their digest.
struct Digesting<W> {
    output: W,
    hasher: Sha256,
}

impl<W> Digesting<W> {
    fn new(output: W) -> Self {
        let hasher = Sha256::new();
        Digesting { output, hasher }
    }

    fn finish(self) -> (W, String) {
        let digest = hex::encode(self.hasher.finalize());
        (self.output, format!("sha256:{digest}"))
    }
}

impl<W: Write> Write for Digesting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.output.write(bytes)?;
        self.hasher.update(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

fn digest_of(mut input: impl io::Read) -> io::Result<String> {
    let mut sink = io::BufWriter::with_capacity(1 << 16, Digesting::new(io::sink()));
    io::copy(&mut input, &mut sink)?;
    Ok(sink.into_inner()?.finish().1)
}
