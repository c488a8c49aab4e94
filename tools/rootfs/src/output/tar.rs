//! Writes the copy as a tar, which takes no privileges.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::FileType;
use sotrim_archive::{Attributes, MemberKind, Region};
use tar::{Builder, EntryType, Header};

use super::NewContents;
use crate::ShowProgress;
use crate::error::{Error, OnFile};
use crate::tree::{EntryId, Source, Tree};

/// A file with more than this in holes is stored without them. mksquashfs 4.5 misreads that.
const MOST_HOLE_BYTES: u64 = 4 << 30;

/// The new contents of the members of one of the tree's tars.
pub fn in_layer<'a>(
    tree: &Tree,
    contents: &NewContents<'a>,
    wanted: usize,
) -> BTreeMap<usize, &'a [u8]> {
    let member = |(&id, &bytes): (&EntryId, &&'a [u8])| match tree[id].source {
        Source::Member { layer, index } if layer == wanted => Some((index, bytes)),
        _ => None,
    };
    contents.iter().filter_map(member).collect()
}

/// Returns the warnings.
pub fn write(
    tree: &Tree,
    contents: &NewContents,
    (output, name): (&mut dyn Write, &Path),
    progress: ShowProgress,
) -> Result<Vec<String>, Error> {
    // A tar keeps its own headers, and with them whatever this model lacks.
    if let [tar] = &tree.layers[..] {
        let written = tar.rewrite(&in_layer(tree, contents, 0), output);
        return written.writing(name).map(|()| Vec::new());
    }
    let (mut builder, mut warnings) = (Builder::new(Unfinished(Some(output))), Vec::new());
    let total = tree.ids().count();
    for (done, id) in tree.ids().enumerate() {
        progress("copying", done, total);
        if let MemberKind::Node(FileType::Socket, _) = tree[id].kind {
            let path = tree.full_path(id);
            warnings.push(format!(
                "{} is a socket, which a tar leaves out",
                path.display()
            ));
        } else if let Err(error) = append(&mut builder, tree, id, contents, name) {
            builder.get_mut().0 = None;
            return Err(error);
        }
    }
    builder.finish().writing(name).map(|()| warnings)
}

/// A builder marks the end of its archive even when it is dropped after an error. The reader of a
/// pipe must not get that mark.
struct Unfinished<'a>(Option<&'a mut dyn Write>);

impl Write for Unfinished<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let output = self.0.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn append(
    builder: &mut Builder<Unfinished>,
    tree: &Tree,
    id: EntryId,
    contents: &NewContents,
    name: &Path,
) -> Result<(), Error> {
    let entry = &tree[id];
    let attributes = tree.attributes(id)?.unwrap_or(Attributes {
        mode: super::plain_mode(entry),
        ..Attributes::default()
    });
    let mut header = start_member(builder, &attributes).writing(name)?;
    let is_top = entry.path.as_os_str().is_empty();
    let path = if is_top { Path::new("./") } else { &entry.path };
    let kind = match &entry.kind {
        _ if entry.original != id => EntryType::Link,
        MemberKind::Folder => EntryType::Directory,
        MemberKind::Symlink(_) => EntryType::Symlink,
        MemberKind::Node(FileType::CharacterDevice, _) => EntryType::Char,
        MemberKind::Node(FileType::BlockDevice, _) => EntryType::Block,
        MemberKind::Node(..) => EntryType::Fifo,
        _ => EntryType::Regular,
    };
    header.set_entry_type(kind);
    match (&entry.kind, contents.get(&id)) {
        _ if entry.original != id => {
            builder.append_link(&mut header, path, &tree[entry.original].path)
        }
        (_, Some(&bytes)) => {
            header.set_size(bytes.len() as u64);
            builder.append_data(&mut header, path, bytes)
        }
        (MemberKind::Symlink(target), _) => append_symlink(builder, header, path, target),
        (MemberKind::Folder, _) => builder.append_data(&mut header, path, io::empty()),
        (&MemberKind::Node(_, device), _) => header
            .set_device_major(rustix::fs::major(device))
            .and_then(|()| header.set_device_minor(rustix::fs::minor(device)))
            .and_then(|()| builder.append_data(&mut header, path, io::empty())),
        _ => {
            let (data, host) = (tree.open(id)?, tree.full_path(id));
            header.set_size(data.size());
            if tree.is_on_host() && hole_bytes(&data).reading(&host)? > MOST_HOLE_BYTES {
                builder.append_file(path, &mut File::open(&host).reading(&host)?)
            } else {
                builder.append_data(&mut header, path, data)
            }
        }
    }
    .writing(name)
}

fn start_member(builder: &mut Builder<Unfinished>, attributes: &Attributes) -> io::Result<Header> {
    let key = |name: &[u8]| format!("SCHILY.xattr.{}", String::from_utf8_lossy(name));
    let extended = attributes.extended.iter();
    let records: Vec<_> = extended.map(|(name, value)| (key(name), value)).collect();
    builder.append_pax_extensions(records.iter().map(|(key, value)| (&**key, &value[..])))?;
    let mut header = Header::new_gnu();
    header.set_mode(attributes.mode);
    header.set_uid(attributes.user.into());
    header.set_gid(attributes.group.into());
    header.set_mtime(attributes.modified.tv_sec.max(0) as u64);
    header.set_size(0);
    Ok(header)
}

/// `append_link` would tidy a short target, and it must keep its bytes.
fn append_symlink(
    builder: &mut Builder<Unfinished>,
    mut header: Header,
    path: &Path,
    target: &Path,
) -> io::Result<()> {
    match header.set_link_name_literal(target.as_os_str().as_encoded_bytes()) {
        Ok(()) => builder.append_data(&mut header, path, io::empty()),
        Err(_) => builder.append_link(&mut header, path, target),
    }
}

fn hole_bytes(data: &Region) -> io::Result<u64> {
    let filled = data.extents()?.into_iter().map(|it| it.end - it.start);
    Ok(data.size() - filled.sum::<u64>())
}
