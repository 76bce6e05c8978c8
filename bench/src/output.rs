//! Where text goes: stdout, stderr, and files that appear whole or not at all.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::exit::Failure;

/// Writes results to stdout. A reader that has left, such as `head`, is not an error.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line of progress or advice to stderr, if anyone is there to read it.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Text from a file, with its control characters spelt out so that a terminal does not obey them.
pub fn escaped(text: impl Display) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.to_string().chars().map(show).collect()
}

/// The destination that a flag names: a file, or `-` for stdout.
pub struct Output {
    flag: &'static str,
    path: PathBuf,
    /// The file that the path leads to, however it is spelt.
    target: PathBuf,
}

impl Output {
    /// Checks, before any work is done, that the path can be written.
    pub fn prepare(flag: &'static str, path: &Path) -> Result<Self, Failure> {
        let output = Self { flag, path: path.to_owned(), target: resolve(path) };
        output.probe().map_err(|error| Failure::usage(output.complaint(&error)))?;
        Ok(output)
    }

    pub fn is_stdout(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.is_stdout() == other.is_stdout() && self.target == other.target
    }

    pub fn write(&self, text: &str) -> Result<(), Failure> {
        if self.is_stdout() {
            return print(text);
        }
        let written =
            if self.is_stream() { fs::write(&self.path, text) } else { self.replace(text) };
        written.map_err(|error| Failure::failed(self.complaint(&error)))
    }

    fn probe(&self) -> io::Result<()> {
        if self.path.is_dir() || self.path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if self.is_stdout() || self.is_stream() {
            return Ok(());
        }
        if self.target.exists() {
            File::options().append(true).open(&self.target)?;
        }
        let draft = self.draft();
        File::create_new(&draft)?;
        fs::remove_file(draft)
    }

    /// Devices and pipes must be written to, not replaced.
    fn is_stream(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|metadata| !metadata.is_file())
    }

    fn replace(&self, text: &str) -> io::Result<()> {
        let draft = self.draft();
        let mut file = File::create_new(&draft)?;
        file.write_all(text.as_bytes())
            .and_then(|()| file.sync_all())
            .and_then(|()| fs::rename(&draft, &self.target))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// An unused name beside the target.
    fn draft(&self) -> PathBuf {
        self.target.with_file_name(format!(".kring-bench-{:016x}", fastrand::u64(..)))
    }

    fn complaint(&self, error: &io::Error) -> String {
        format!("{}: cannot write {}: {error}", self.flag, self.path.display())
    }
}

/// Follows symbolic links and `..`. For a file that does not exist yet, those of its folder.
fn resolve(path: &Path) -> PathBuf {
    let in_folder = || {
        let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
        Some(folder.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_untouched_until_it_is_replaced_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result.json");
        fs::write(&path, "old").unwrap();
        let output = Output::prepare("--json", &path).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        output.write("new").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn an_unwritable_path_is_refused_by_flag_and_name() {
        let folder = tempfile::tempdir().unwrap();
        for path in [folder.path().join("missing/result.json"), folder.path().to_owned()] {
            let message = Output::prepare("--json", &path).err().unwrap().message;
            assert!(message.starts_with(&format!("--json: cannot write {}", path.display())));
        }
    }

    #[test]
    fn a_file_is_the_same_however_it_is_spelt() {
        let folder = tempfile::tempdir().unwrap();
        let output = |name| Output::prepare("--json", &folder.path().join(name)).unwrap();
        let link = |name, to| std::os::unix::fs::symlink(to, folder.path().join(name)).unwrap();
        link("here", ".");
        assert!(output("new").is_same_as(&output("here/./new")));
        assert!(!output("new").is_same_as(&output("other")));
        output("new").write("").unwrap();
        link("alias", "new");
        assert!(output("new").is_same_as(&output("alias")));
    }
}
