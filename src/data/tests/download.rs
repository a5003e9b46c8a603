//! Downloads from a loopback server that misbehaves in each of the usual ways.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use super::*;
use crate::data::catalog::Download;
use crate::data::download::fetch_into;
use crate::data::download::sha256;

/// The SHA-256 of `abc`, from FIPS 180.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
/// The SHA-256 of a million times `a`, from the same.
const MILLION: &str = "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
const FAULTS: [&str; 4] = ["forbidden", "stall", "truncated", "html"];
const PATIENCE: Duration = Duration::from_secs(2);

/// Serves one file. The first folder of a request's path names the fault to answer with.
struct Server {
    address: SocketAddr,
    /// The byte at which each request asked to start.
    starts: Arc<Mutex<Vec<usize>>>,
}

impl Server {
    fn new(body: Vec<u8>) -> Self {
        Self::behind(body, Ok)
    }

    /// `greet` has each connection first, as for a handshake.
    fn behind<S: Read + Write>(
        body: Vec<u8>,
        greet: impl Fn(TcpStream) -> io::Result<S> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), starts: Arc::default() };
        let starts = Arc::clone(&server.starts);
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                stream.and_then(&greet).and_then(|stream| answer(stream, &body, &starts)).ok();
            }
        });
        server
    }

    fn fetch(&self, folder: &Folder, download: Download, faults: &[&str]) -> Result<()> {
        let mirrors: Vec<String> =
            faults.iter().map(|fault| format!("http://{}/{fault}/", self.address)).collect();
        fetch_into(folder.path(), &[download], &mirrors, PATIENCE)
    }

    /// Where the requests since the last call asked to start.
    fn starts(&self) -> Vec<usize> {
        std::mem::take(&mut self.starts.lock().unwrap())
    }
}

fn read_request(stream: impl Read) -> Vec<String> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).map(|line| line.to_lowercase()).collect()
}

fn answer(
    mut stream: impl Read + Write,
    body: &[u8],
    starts: &Mutex<Vec<usize>>,
) -> io::Result<()> {
    let request = read_request(&mut stream);
    let Some(first_line) = request.first() else { return Ok(()) };
    let fault = first_line.split(' ').nth(1).unwrap().rsplit('/').nth(1).unwrap();
    let asked = request
        .iter()
        .find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());
    starts.lock().unwrap().push(asked.unwrap_or(0));

    let len = body.len();
    let part = |start: usize, end: usize| {
        (
            format!("206 Partial Content\r\nContent-Range: bytes {start}-{}/{len}", end - 1),
            &body[start..end],
        )
    };
    let (status, content) = match (fault, asked) {
        ("forbidden", _) | ("breaks-down", Some(_)) => ("403 Forbidden".into(), &[][..]),
        ("redirect", _) => ("302 Found\r\nLocation: /good/file".into(), &[][..]),
        ("html", _) => ("200 OK".into(), &b"<html>Please sign in</html>"[..]),
        ("truncated" | "stall" | "ignores-range", _) | (_, None) => ("200 OK".into(), body),
        (_, Some(start)) if start >= len => ("416 Range Not Satisfiable".into(), &[][..]),
        ("short-range", Some(start)) => part(start, len.min(start + 300_000)),
        ("wrong-range", Some(start)) => part(start + 1, len),
        (_, Some(start)) => part(start, len),
    };
    let sent = match fault {
        "truncated" | "stall" | "breaks-down" => content.len() / 2,
        "flaky" => content.len().min(300_000),
        _ => content.len(),
    };
    write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        content.len()
    )?;
    stream.write_all(&content[..sent])?;
    if fault == "stall" {
        stream.read_to_end(&mut Vec::new())?;
    }
    stream.flush()
}

/// Fetches `download` from mirrors that have these faults, and otherwise serve `body`.
fn fetch(folder: &Folder, download: Download, body: Vec<u8>, faults: &[&str]) -> Result<()> {
    Server::new(body).fetch(folder, download, faults)
}

fn million() -> Download {
    Download { file: "a".into(), sum: MILLION, unpacked: false }
}

fn letters(count: usize) -> Vec<u8> {
    vec![b'a'; count]
}

#[track_caller]
fn assert_only_the_million(folder: &Folder) {
    assert_eq!(names(folder), ["a"]);
    assert!(std::fs::read(folder.path().join("a")).unwrap() == letters(1_000_000));
}

fn abc() -> Download {
    Download { file: "abc.gz".into(), sum: ABC, unpacked: true }
}

fn names(folder: &Folder) -> Vec<String> {
    let entries = std::fs::read_dir(folder.path()).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn bad_mirrors_leave_nothing_and_say_what_to_put_where() {
    let folder = Folder::new();
    let message = fetch(&folder, abc(), gzipped("abc"), &FAULTS).unwrap_err().to_string();
    let place = format!("put abc.gz in {}", folder.path().display());
    for part in FAULTS.into_iter().chain(["403", "timeout", "wrong checksum", &place]) {
        assert!(message.contains(part), "no `{part}` in {message}");
    }
    assert!(names(&folder).is_empty());
}

#[test]
fn the_next_mirror_is_tried_and_a_redirect_is_followed() {
    let folder = Folder::new();
    fetch(&folder, abc(), gzipped("abc"), &[&FAULTS[..], &["redirect"]].concat()).unwrap();
    assert_eq!(names(&folder), ["abc.gz"]);
    assert_eq!(std::fs::read(folder.path().join("abc.gz")).unwrap(), gzipped("abc"));
    fetch(&folder, abc(), Vec::new(), &["forbidden"]).expect("a good copy is not fetched again");
}

#[test]
fn a_damaged_copy_is_replaced_only_by_a_good_one() {
    let folder = Folder::new();
    folder.file("abc", "abd");
    assert!(fetch(&folder, abc(), gzipped("abe"), &["good"]).is_err());
    assert_eq!(names(&folder), ["abc"]);
    fetch(&folder, abc(), gzipped("abc"), &["good"]).unwrap();
    assert_eq!(names(&folder), ["abc.gz", "abc.gz.damaged"]);
}

#[test]
fn an_archive_is_unpacked_into_a_source() {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, label) in [("train.bin", 5), ("test.bin", 6)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(3074);
        archive
            .append_data(&mut header, format!("cifar-100-binary/{name}"), &[label; 3074][..])
            .unwrap();
    }
    let folder = Folder::new();
    let body = gzipped(archive.into_inner().unwrap());
    let download = Download {
        file: "set.tar.gz".into(),
        sum: sha256(&body[..]).unwrap().leak(),
        unpacked: false,
    };
    folder.file("train.bin.part", "left by a command that was killed");
    fetch(&folder, download, body, &["good"]).unwrap();
    assert_eq!(names(&folder), ["set.tar.gz", "test.bin", "train.bin"]);
    assert_eq!(load(folder.path(), "").test().targets, [6.0]);
}

#[test]
fn a_transfer_that_keeps_breaking_goes_on_from_where_it_broke() {
    let folder = Folder::new();
    let server = Server::new(letters(1_000_000));
    server.fetch(&folder, million(), &["flaky"]).unwrap();
    assert_eq!(server.starts(), [0, 300_000, 600_000, 900_000]);
    assert_only_the_million(&folder);
}

#[test]
fn the_next_command_goes_on_whatever_bad_mirrors_came_between() {
    let folder = Folder::new();
    let server = Server::new(letters(1_000_000));
    let message = server.fetch(&folder, million(), &["breaks-down"]).unwrap_err().to_string();
    assert!(message.contains("goes on from the 500000 bytes"), "{message}");
    assert_eq!(server.starts(), [0, 500_000, 500_000, 500_000]);
    assert!(server.fetch(&folder, million(), &["html", "forbidden", "truncated"]).is_err());
    assert_eq!(names(&folder), ["a.part"]);

    server.starts();
    server.fetch(&folder, million(), &["redirect"]).unwrap();
    assert_eq!(server.starts(), [500_000, 500_000]);
    assert_only_the_million(&folder);
}

#[test]
fn any_leftover_and_any_answer_to_a_range_end_in_the_right_file() {
    let server = Server::new(letters(1_000_000));
    let cases: [(&str, Vec<u8>, &[usize]); 8] = [
        ("good", letters(400_000), &[400_000]),
        ("ignores-range", letters(400_000), &[400_000]),
        ("short-range", letters(400_000), &[400_000, 700_000]),
        ("wrong-range", letters(400_000), &[400_000, 0]),
        ("good", letters(1_000_000), &[1_000_000]),
        ("good", letters(1_000_001), &[1_000_001, 0]),
        ("ignores-range", letters(1_000_001), &[1_000_001]),
        ("good", b"another file's start".to_vec(), &[20, 0]),
    ];
    for (fault, leftover, starts) in cases {
        let folder = Folder::new();
        folder.file("a.part", leftover);
        folder.file(".lock", "");
        server.fetch(&folder, million(), &[fault]).unwrap();
        assert_eq!(server.starts(), starts, "{fault}");
        assert_only_the_million(&folder);
    }
}

#[test]
fn commands_side_by_side_download_a_file_once() {
    let folder = Folder::new();
    let server = Server::new(letters(1_000_000));
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| server.fetch(&folder, million(), &["flaky"]).unwrap());
        }
    });
    assert_eq!(server.starts(), [0, 300_000, 600_000, 900_000]);
    assert_only_the_million(&folder);
}

/// Gives a test's second process the mirror to fetch from.
const MIRROR: &str = "GENGAP_TEST_MIRROR";

/// Fetches from `mirror` with only these `variables` set, and returns the error's message if any.
/// They belong to a whole process, so this runs the calling test again in one of its own.
fn fetch_with(variables: &[(&str, &str)], mirror: &str) -> Result<(), String> {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", &test])
        .env_clear()
        .env(MIRROR, mirror)
        .envs(variables.iter().copied());
    // A build for a GPU needs this to start.
    command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
    if printed.contains("ok. 1 passed") { Ok(()) } else { Err(printed) }
}

/// Does the work of [`fetch_with`], if this is the process that it started.
fn fetched_for_parent() -> bool {
    let Ok(mirror) = std::env::var(MIRROR) else { return false };
    fetch_into(Folder::new().path(), &[abc()], &[mirror], PATIENCE).unwrap();
    true
}

/// Agrees to a SOCKS 5 request for an IPv4 address, as in RFC 1928, but connects to nothing.
fn greet_as_socks(mut stream: TcpStream) -> io::Result<TcpStream> {
    let mut greeting = [0; 2];
    stream.read_exact(&mut greeting)?;
    stream.read_exact(&mut vec![0; greeting[1].into()])?;
    stream.write_all(&[5, 0])?;
    stream.read_exact(&mut [0; 10])?;
    stream.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0])?;
    Ok(stream)
}

#[test]
fn the_proxy_for_the_scheme_comes_before_all_proxy() {
    if fetched_for_parent() {
        return;
    }
    // The proxies answer for themselves, so only one of the three sees each request.
    let origin = Server::new(gzipped("abc"));
    let http = Server::new(gzipped("abc"));
    let socks = Server::behind(gzipped("abc"), greet_as_socks);
    let mirror = format!("http://{}/good", origin.address);
    let http_address = &*format!("http://{}", http.address);
    let socks_address = &*format!("socks5://{}", socks.address);
    let cases: [(&[(&str, &str)], _); 7] = [
        (&[], [1, 0, 0]),
        (&[("all_proxy", socks_address), ("http_proxy", http_address)], [0, 1, 0]),
        (&[("ALL_PROXY", socks_address), ("HTTP_PROXY", http_address)], [0, 1, 0]),
        (&[("https_proxy", socks_address), ("http_proxy", http_address)], [0, 1, 0]),
        (&[("all_proxy", socks_address), ("http_proxy", "")], [0, 0, 1]),
        (&[("http_proxy", http_address), ("no_proxy", "localhost, 127.0.0.1")], [1, 0, 0]),
        (&[("all_proxy", socks_address), ("NO_PROXY", "*")], [1, 0, 0]),
    ];
    for (variables, requests) in cases {
        fetch_with(variables, &mirror).unwrap();
        assert_eq!(
            [&origin, &http, &socks].map(|server| server.starts().len()),
            requests,
            "{variables:?}"
        );
    }
    let message =
        fetch_with(&[("http_proxy", "ftp://me:secret@127.0.0.1:9")], &mirror).unwrap_err();
    assert!(message.contains("$http_proxy is not") && !message.contains("secret"), "{message}");
}

#[cfg(target_os = "linux")]
#[test]
fn https_trusts_the_system_certificates_and_no_others() {
    use rustls::pki_types::PrivateKeyDer;
    use rustls::{ServerConfig, ServerConnection, StreamOwned};

    if fetched_for_parent() {
        return;
    }
    let folder = Folder::new();
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let trusting = folder.file("ours.pem", ours.cert.pem());
    let trusting = ("SSL_CERT_FILE", trusting.to_str().unwrap());
    let distrusting = folder.file("other.pem", other.cert.pem());
    let distrusting = ("SSL_CERT_FILE", distrusting.to_str().unwrap());

    #[allow(deprecated, reason = "it is the client's provider too")]
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let key = PrivateKeyDer::Pkcs8(ours.signing_key.serialize_der().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![ours.cert.der().clone()], key).unwrap());
    let secure = move |stream| {
        Ok(StreamOwned::new(ServerConnection::new(Arc::clone(&config)).unwrap(), stream))
    };
    let origin = Server::behind(gzipped("abc"), secure.clone());
    let mirror = format!("https://{}/good", origin.address);

    fetch_with(&[trusting], &mirror).unwrap();
    let message = fetch_with(&[distrusting], &mirror).unwrap_err();
    assert!(message.contains("invalid peer certificate"), "{message}");
    assert_eq!(origin.starts().len(), 1);

    let tunnel = Server::behind(gzipped("abc"), move |mut stream| {
        assert!(read_request(&stream)[0].starts_with("connect 127.0.0.1:"));
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        secure(stream)
    });
    let socks = format!("socks5://{}", origin.address);
    let proxy = format!("http://{}", tunnel.address);
    fetch_with(&[trusting, ("all_proxy", &socks), ("https_proxy", &proxy)], &mirror).unwrap();
    assert_eq!([&origin, &tunnel].map(|server| server.starts().len()), [0, 1]);
}
