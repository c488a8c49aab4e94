//! Makes the files of the new images. A file changes in the layer that holds it, and a layer that
//! does not change keeps its digest.

use std::collections::BTreeMap;
use std::io::{self, BufWriter};

use rayon::prelude::*;
use serde_json::Value;
use sotrim_archive::{Region, TarFile};

use super::{
    Container, DOCKER_MANIFEST, Digesting, INDEX, Image, LAYOUT, blob_path, digest_in, digest_of,
    list,
};
use crate::ShowProgress;
use crate::error::{Error, OnFile};
use crate::output::{NewContents, in_layer};
use crate::tree::Tree;

#[derive(Clone)]
struct Blob {
    digest: String,
    contents: Region,
}

struct NewImage {
    config: Blob,
    layers: Vec<Blob>,
    has_changed: bool,
}

struct Writer<'a> {
    container: &'a Container,
    old: &'a Tree,
    new: Tree,
    images: Vec<NewImage>,
    /// Of the indices and manifests that have changed, by their old digests.
    changed: BTreeMap<&'a str, Blob>,
    warnings: Vec<String>,
}

impl Container {
    /// `contents` has an element for each image. Also returns the warnings.
    pub fn rewrite(
        &self,
        old: &Tree,
        contents: &[NewContents],
        progress: ShowProgress,
    ) -> Result<(Tree, Vec<String>), Error> {
        let mut images = Vec::new();
        for (image, contents) in self.images.iter().zip(contents) {
            progress("packing layers", images.len(), self.images.len());
            images.push(NewImage::new(old, image, contents)?);
        }
        let mut writer = Writer {
            container: self,
            old,
            new: Tree::empty(&old.root),
            images,
            changed: BTreeMap::new(),
            warnings: Vec::new(),
        };
        if writer.images.iter().any(|image| image.has_changed) {
            let notice = "the image has a new digest, so it must be signed again if it was signed";
            writer.warnings.push(notice.into());
        }
        if let Some(index) = &self.index {
            let index = writer.index(index)?;
            writer.add(INDEX, json_file(&index))?;
            writer.add(LAYOUT, old_file(old, LAYOUT)?)?;
        }
        if !self.docker_entries.is_empty() {
            writer.add_docker_manifest()?;
        }
        Ok((writer.new.settled(), writer.warnings))
    }
}

fn old_file(old: &Tree, path: &str) -> Result<Region, Error> {
    old.open(old.file(path).expect("it has been read"))
}

fn json_file(json: &Value) -> Region {
    Region::of_bytes(json.to_string().into_bytes())
}

impl Blob {
    fn new(contents: Region) -> io::Result<Blob> {
        let digest = digest_of(contents.clone())?;
        Ok(Blob { digest, contents })
    }

    fn of_json(json: &Value) -> Blob {
        Blob::new(json_file(json)).expect("memory can be read")
    }

    /// Also returns the digest of its expanded bytes.
    fn of_layer(tar: &TarFile, contents: &BTreeMap<usize, &[u8]>) -> io::Result<(Blob, String)> {
        let packed = Digesting::new(BufWriter::new(tempfile::tempfile()?));
        let mut expanded = Digesting::new(tar.compression.encoder(packed)?);
        tar.rewrite(contents, &mut expanded)?;
        let (encoder, expanded_digest) = expanded.finish();
        let (file, digest) = encoder.finish()?.finish();
        let contents = Region::of_file(file.into_inner()?)?;
        Ok((Blob { digest, contents }, expanded_digest))
    }

    /// A descriptor may also hold the old bytes, or say where to fetch them.
    fn describe_in(&self, descriptor: &mut Value) {
        let Some(fields) = descriptor.as_object_mut() else {
            return;
        };
        if fields.insert("digest".into(), self.digest.clone().into())
            != Some(self.digest.clone().into())
        {
            fields.insert("size".into(), self.contents.size().into());
            fields.retain(|name, _| name != "data" && name != "urls");
        }
    }
}

impl NewImage {
    fn new(old: &Tree, image: &Image, contents: &NewContents) -> Result<NewImage, Error> {
        let same = |path: &str| Blob::new(old_file(old, path)?).reading(&old.root.join(path));
        let layer = |(index, path): (usize, &String)| {
            let contents = in_layer(&image.tree, contents, index);
            if contents.is_empty() {
                return Ok((same(path)?, None));
            }
            let (blob, expanded_digest) = Blob::of_layer(&image.tree.layers[index], &contents)
                .writing(&std::env::temp_dir())?;
            Ok((blob, Some(expanded_digest)))
        };
        let layers = image.layer_paths.par_iter().enumerate().map(layer);
        let layers: Vec<(Blob, Option<String>)> = layers.collect::<Result<_, Error>>()?;
        let mut config = image.config.clone();
        for (index, (_, expanded_digest)) in layers.iter().enumerate() {
            if let Some(digest) = expanded_digest {
                config["rootfs"]["diff_ids"][index] = digest.clone().into();
            }
        }
        let has_changed = config != image.config;
        Ok(NewImage {
            config: match has_changed {
                true => Blob::of_json(&config),
                false => same(&image.config_path)?,
            },
            layers: layers.into_iter().map(|(blob, _)| blob).collect(),
            has_changed,
        })
    }
}

impl<'a> Writer<'a> {
    fn add(&mut self, path: &str, contents: Region) -> Result<(), Error> {
        self.new.add_file(path.as_ref(), contents)
    }

    fn add_blob(&mut self, blob: &Blob) -> Result<String, Error> {
        let path = blob_path(&blob.digest);
        self.add(&path, blob.contents.clone()).map(|()| path)
    }

    /// Copies a blob as it is, if it is here.
    fn keep(&mut self, descriptor: &Value) -> Result<(), Error> {
        let digest = digest_in(descriptor);
        let is_plain = digest
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || it == ':');
        match self.old.file(blob_path(digest)) {
            Some(file) if is_plain => self.add(&blob_path(digest), self.old.open(file)?),
            _ => Ok(()),
        }
    }

    fn index(&mut self, old: &'a Value) -> Result<Value, Error> {
        let (mut images, mut others) = (Vec::new(), Vec::new());
        for (place, descriptor) in list(&old["manifests"]).iter().enumerate() {
            let document = self.container.documents.get(digest_in(descriptor));
            match document {
                Some(it) if it.image.is_some() || it.json["manifests"].is_array() => {
                    images.push((place, self.document(descriptor)?));
                }
                _ => others.push((place, descriptor, document)),
            }
        }
        for (place, descriptor, document) in others {
            // A signature or an attestation names its subject's digest, if only in its tag.
            let json = document.map_or(&Value::Null, |it| &it.json);
            let text = format!("{descriptor}{json}");
            let mut stale = self.changed.keys().filter_map(|it| it.split(':').nth(1));
            if stale.any(|digest| text.contains(digest)) {
                self.warnings.push(format!(
                    "{:?} signs or describes the old image, and is left out",
                    digest_in(descriptor)
                ));
                continue;
            }
            for blob in list(&json["layers"])
                .iter()
                .chain([&json["config"], descriptor])
            {
                self.keep(blob)?;
            }
            images.push((place, descriptor.clone()));
        }
        images.sort_by_key(|&(place, _)| place);
        let mut new = old.clone();
        if let Some(manifests) = new.get_mut("manifests") {
            *manifests = images.into_iter().map(|(_, it)| it).collect();
        }
        Ok(new)
    }

    /// Adds an index or an image's manifest, and returns its new descriptor.
    fn document(&mut self, descriptor: &'a Value) -> Result<Value, Error> {
        let digest = digest_in(descriptor);
        let document = &self.container.documents[digest];
        if !self.changed.contains_key(digest) && self.new.file(blob_path(digest)).is_none() {
            let json = match document.image {
                Some(image) => self.manifest(&document.json, image)?,
                None => self.index(&document.json)?,
            };
            if json == document.json {
                self.keep(descriptor)?;
            } else {
                let blob = Blob::of_json(&json);
                self.add_blob(&blob)?;
                self.changed.insert(digest, blob);
            }
        }
        let mut descriptor = descriptor.clone();
        if let Some(blob) = self.changed.get(digest) {
            blob.describe_in(&mut descriptor);
            // Docker names the configuration there too.
            if let Some(noted) = descriptor.pointer_mut("/annotations/config.digest")
                && let Some(image) = document.image
            {
                *noted = self.images[image].config.digest.clone().into();
            }
        }
        Ok(descriptor)
    }

    fn manifest(&mut self, old: &Value, image: usize) -> Result<Value, Error> {
        let (mut new, config) = (old.clone(), self.images[image].config.clone());
        self.add_blob(&config)?;
        config.describe_in(&mut new["config"]);
        for (index, layer) in self.images[image].layers.clone().iter().enumerate() {
            self.add_blob(layer)?;
            let descriptor = &mut new["layers"][index];
            // These say where each file lies in the old bytes.
            if digest_in(descriptor) != layer.digest
                && let Some(fields) = descriptor.as_object_mut()
            {
                fields.remove("annotations");
            }
            layer.describe_in(descriptor);
        }
        Ok(new)
    }

    fn add_docker_manifest(&mut self) -> Result<(), Error> {
        let mut entries = Vec::new();
        for (old, image) in &self.container.docker_entries {
            let (config, layers) = {
                let image = &self.images[*image];
                (image.config.clone(), image.layers.clone())
            };
            let layers = layers.iter().map(|layer| self.add_blob(layer));
            let layers = layers.collect::<Result<Vec<_>, _>>()?;
            entries.push(serde_json::json!({
                "Config": self.add_blob(&config)?,
                "RepoTags": old["RepoTags"],
                "Layers": layers,
            }));
        }
        self.add(DOCKER_MANIFEST, json_file(&entries.into()))
    }
}
