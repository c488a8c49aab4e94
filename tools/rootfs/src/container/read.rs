//! Finds the images, checks their digests, and stacks their layers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use sotrim_archive::{Dialect, Limits, Region, TarFile};

use super::{
    Container, DOCKER_MANIFEST, Document, INDEX, Image, LAYOUT, blob_path, digest_in, digest_of,
    list,
};
use crate::error::{Error, OnFile};
use crate::tree::{Stacking, Tree};

const MOST_JSON_BYTES: u64 = 16 << 20;
const MOST_NESTED_INDICES: usize = 8;
const MOST_IMAGES: usize = 256;
/// Runtimes stop at about 128.
const MOST_LAYERS: usize = 1024;

struct Reader<'a> {
    files: &'a Tree,
    container: Container,
    /// By path, since images share them. Each has the digest of its expanded bytes.
    layers: BTreeMap<String, (Arc<TarFile>, String)>,
    expanded_bytes: u64,
}

impl Container {
    /// `None` if the files are a root themselves.
    pub fn read(files: &Tree) -> Result<Option<Container>, Error> {
        let mut reader = Reader {
            files,
            container: Container {
                images: Vec::new(),
                index: None,
                documents: BTreeMap::new(),
                docker_entries: Vec::new(),
            },
            layers: BTreeMap::new(),
            expanded_bytes: 0,
        };
        if reader.starts_with("version", "Directory Transport Version")? {
            let cause = "it is in skopeo's dir: format; copy it to oci: first";
            return Err(Error::Malformed(files.root.clone(), cause.into()));
        }
        let is_layout = files.file(LAYOUT).is_some();
        if is_layout {
            let index = reader.json(INDEX)?;
            for descriptor in list(&index["manifests"]) {
                reader.read_document(digest_in(descriptor), 0)?;
            }
            reader.container.index = Some(index);
        }
        if reader.has_docker_manifest()? {
            for entry in list(&reader.json(DOCKER_MANIFEST)?) {
                let path = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                let layers = list(&entry["Layers"]).iter().map(path).collect();
                let image = reader.read_image(path(&entry["Config"]), layers)?;
                reader.container.docker_entries.push((entry.clone(), image));
            }
        }
        match reader.container.images.len() {
            0 if is_layout => Err(reader.fault(INDEX, "lists no image")),
            0 => Ok(None),
            _ => Ok(Some(reader.container)),
        }
    }
}

impl Reader<'_> {
    fn fault(&self, path: &str, fault: &str) -> Error {
        let cause = format!("the container image is damaged: {path:?} {fault}");
        Error::Malformed(self.files.root.clone(), cause)
    }

    fn starts_with(&self, path: &str, text: &str) -> Result<bool, Error> {
        match self.files.file(path) {
            Some(file) => Ok(self.files.contents(file, text.len() as u64)? == text.as_bytes()),
            None => Ok(false),
        }
    }

    /// A root may have a file of that name for its own purposes.
    fn has_docker_manifest(&self) -> Result<bool, Error> {
        let Some(file) = self.files.file(DOCKER_MANIFEST) else {
            return Ok(false);
        };
        let start = self.files.contents(file, MOST_JSON_BYTES)?;
        let text = String::from_utf8_lossy(&start);
        Ok(text.trim_start().starts_with('[') && text.contains("\"Config\""))
    }

    /// A file that is named after its digest must have that.
    fn open(&self, path: &str) -> Result<Region, Error> {
        let file = self.files.file(path);
        let file = file.ok_or_else(|| self.fault(path, "is missing"))?;
        let contents = self.files.open(file)?;
        if path.starts_with("blobs/sha256/") {
            let digest = digest_of(contents.clone()).reading(&self.files.full_path(file))?;
            if blob_path(&digest) != path {
                return Err(self.fault(path, "does not match its digest"));
            }
        }
        Ok(contents)
    }

    fn json(&self, path: &str) -> Result<Value, Error> {
        let contents = self.open(path)?;
        if contents.size() > MOST_JSON_BYTES {
            return Err(self.fault(path, "is past the limit of 16 MiB"));
        }
        let text = contents
            .read_up_to(MOST_JSON_BYTES)
            .reading(&self.files.root)?;
        serde_json::from_slice(&text).map_err(|it| self.fault(path, &format!("is no JSON: {it}")))
    }

    fn read_document(&mut self, digest: &str, depth: usize) -> Result<(), Error> {
        let path = blob_path(digest);
        // Docker saves the index of all machines, but only the images that it has.
        let is_elsewhere = depth > 0 && self.files.file(&path).is_none();
        if is_elsewhere || self.container.documents.contains_key(digest) {
            return Ok(());
        }
        if depth > MOST_NESTED_INDICES {
            return Err(self.fault(&path, "is past the limit of 8 nested indices"));
        }
        let json = self.json(&path)?;
        for descriptor in list(&json["manifests"]) {
            self.read_document(digest_in(descriptor), depth + 1)?;
        }
        let has_type = |descriptor: &Value, parts: [&str; 2]| {
            let media_type = descriptor["mediaType"].as_str().unwrap_or_default();
            parts.iter().any(|part| media_type.contains(part))
        };
        let layers = list(&json["layers"]);
        let mut image = None;
        // An attestation has such a configuration too, but other layers.
        if has_type(&json["config"], ["image.config", "container.image"])
            && layers
                .iter()
                .all(|it| has_type(it, ["image.layer", "image.rootfs"]))
        {
            let path = |descriptor: &Value| blob_path(digest_in(descriptor));
            let layers = layers.iter().map(path).collect();
            image = Some(self.read_image(path(&json["config"]), layers)?);
        }
        let document = Document { json, image };
        self.container.documents.insert(digest.into(), document);
        Ok(())
    }

    /// Returns its index.
    fn read_image(
        &mut self,
        config_path: String,
        layer_paths: Vec<String>,
    ) -> Result<usize, Error> {
        let images = &self.container.images;
        let is_same = |it: &Image| it.config_path == config_path && it.layer_paths == layer_paths;
        if let Some(known) = images.iter().position(is_same) {
            return Ok(known);
        }
        if images.len() == MOST_IMAGES || layer_paths.len() > MOST_LAYERS {
            let fault = "is past the limit of 256 images, each of 1024 layers";
            return Err(self.fault(&config_path, fault));
        }
        let config = self.json(&config_path)?;
        let digests = list(&config["rootfs"]["diff_ids"]);
        if !config["rootfs"].is_object() || digests.len() != layer_paths.len() {
            return Err(self.fault(&config_path, "lists other layers than its manifest"));
        }
        let mut tree = Tree::empty(&self.files.root);
        for (path, digest) in layer_paths.iter().zip(digests) {
            let (tar, own_digest) = self.read_layer(path)?;
            if own_digest != *digest {
                return Err(self.fault(path, "does not match the digest in its configuration"));
            }
            tree.add_tar(tar, Stacking::Layer)?;
        }
        self.container.images.push(Image {
            config,
            config_path,
            layer_paths,
            tree: Arc::new(tree.settled()),
        });
        Ok(self.container.images.len() - 1)
    }

    fn read_layer(&mut self, path: &str) -> Result<(Arc<TarFile>, String), Error> {
        if let Some(known) = self.layers.get(path) {
            return Ok(known.clone());
        }
        let name = self.files.root.join(path);
        let tar = TarFile::open(self.open(path)?, Limits::IMAGE, Dialect::Layer);
        let tar = tar.map_err(Error::archive(&name))?;
        self.expanded_bytes += tar.expanded().size();
        if self.expanded_bytes > Limits::IMAGE.total {
            let cause = sotrim_archive::Error::TooLarge(Limits::IMAGE.total);
            return Err(Error::archive(&self.files.root)(cause));
        }
        let digest = digest_of(tar.expanded()).reading(&name)?;
        let layer = (Arc::new(tar), digest);
        self.layers.insert(path.into(), layer.clone());
        Ok(layer)
    }
}
