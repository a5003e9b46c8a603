//! An HTTP client that trusts the system's certificates and goes through the user's proxy.

use std::env;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use crate::base::error::{Error, Result};

/// A client for `address`, which gives up on a server that is silent for `patience`.
pub fn agent(address: &str, patience: Duration) -> Result<Agent> {
    #[allow(
        deprecated,
        reason = "it only lacks post-quantum secrecy, and builds far faster than the default"
    )]
    let crypto = rustls::crypto::ring::default_provider().into();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crypto)
        .root_certs(RootCerts::PlatformVerifier);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy(address)?)
        .timeout_resolve(Some(patience))
        .timeout_connect(Some(patience))
        .timeout_per_read(Some(patience));
    Ok(config.build().new_agent())
}

/// The proxy for the address's own scheme comes first. Left to itself, ureq would prefer
/// `all_proxy`. The other scheme's comes last, since a redirect may change the scheme.
fn proxy(address: &str) -> Result<Option<Proxy>> {
    let mut names = ["http_proxy", "all_proxy", "https_proxy"];
    if address.to_lowercase().starts_with("https:") {
        names.reverse();
    }
    let Some((name, value)) = names.into_iter().find_map(variable) else { return Ok(None) };
    // The message leaves the value out, as it may hold a password.
    let unusable =
        |_| Error::Input(format!("${name} is not a proxy's address, such as http://host:3128"));
    Proxy::new(&value).and_then(|proxy| with_exceptions(&proxy)).map(Some).map_err(unusable)
}

/// `proxy`, except for the hosts in `no_proxy`. Only ureq's builder takes those.
fn with_exceptions(proxy: &Proxy) -> Result<Proxy, ureq::Error> {
    let mut builder = Proxy::builder(proxy.protocol()).host(proxy.host()).port(proxy.port());
    if let Some(username) = proxy.username() {
        builder = builder.username(username);
    }
    if let Some(password) = proxy.password() {
        builder = builder.password(password);
    }
    if let Some((_, hosts)) = variable("no_proxy") {
        for host in hosts.split(',') {
            builder = builder.no_proxy(host.trim());
        }
    }
    builder.build()
}

/// The spelling and the value of a variable that is set, in small letters or in capitals.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_uppercase()].into_iter().find_map(|name| {
        let value = env::var(&name).ok().filter(|value| !value.is_empty())?;
        Some((name, value))
    })
}
