//! Adam, averaging, label smoothing, schedules, views, ensembles and listed nets, against PyTorch.

use std::process::Command;

use crate::support::{SMALL, Sandbox};

/// Every kind of layer but dropout, whose masks PyTorch cannot know.
const NET: &str = r#"
data = { source = "images.npz", test_fraction = 0.0, duplicates = "chance" }
model.label_smoothing = 0.2
model.views = ["flip", "down"]
model.layers = [
    { kind = "conv", filters = 4, size = 4, padding = 2 }, "batch-norm", "tanh", "max-pool",
    { kind = "skip", layers = [{ kind = "conv", filters = 5, stride = 2, padding = 1 }, "softplus"],
      shortcut = [{ kind = "conv", filters = 5, size = 1, stride = 2 }] },
    { kind = "dense", width = 6 }, "relu",
]
log.evals = 1

[optimizer]
kind = "adam"
steps = 25
batch_size = "full"
step_size = { schedule = "linear", start = 0.01, hold = 0.4 }
warmup = 4
betas = [0.8, 0.99]
weight_decay = 0.3
average = 0.9
"#;

const IMAGES: &str = "
import numpy as np
rng = np.random.default_rng(0)
np.savez('images.npz', x=rng.normal(size=(30, 3, 8, 7)).astype('f4'), y=np.arange(30) % 3)
";

const SAME_IN_PYTORCH: &str = "
import json
import numpy as np, torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([
            nn.Conv2d(3, 4, 4, padding=2, bias=False), nn.Conv2d(4, 5, 3, 2, 1),
            nn.Conv2d(4, 5, 1, 2), nn.Linear(20, 6), nn.Linear(6, 3)])
        self.norms = nn.ModuleList([nn.BatchNorm2d(4)])
        self.norms[0].weight.requires_grad = False
    def forward(self, x):
        x = F.max_pool2d(self.norms[0](self.layers[0](x)).tanh(), 2)
        x = F.softplus(self.layers[1](x)) + self.layers[2](x)
        return self.layers[4](self.layers[3](x.flatten(1)).relu())

x, y = (torch.tensor(np.load('images.npz')[name]) for name in 'xy')
net = Net()
net.load_state_dict(load_file('start/seed=0/weights.safetensors'))
net.norms[0].reset_running_stats()
adam = torch.optim.AdamW(net.parameters(), betas=(0.8, 0.99), weight_decay=0.3)
average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(0.9), use_buffers=True)
for step in range(25):
    adam.param_groups[0]['lr'] = 0.01 * min(1, (step + 1) / 4) * min(1, (25 - step) / 15)
    adam.zero_grad()
    F.cross_entropy(net(x), y, label_smoothing=0.2).backward()
    adam.step()
    average.update_parameters(net)
ours = load_file('out/seed=0/weights.safetensors')
for name, theirs in average.module.state_dict().items():
    if theirs.is_floating_point():
        assert torch.allclose(ours[name], theirs, atol=2e-5), (name, ours[name] - theirs)
views = [x, x.flip(3), torch.cat([x[:, :, :1], x[:, :, :-1]], 2)]
loss = F.cross_entropy(sum(map(average.eval(), views)) / 3, y)
assert abs(json.load(open('out/seed=0/summary.json'))['train']['loss'] - loss) < 1e-4
";

#[test]
#[ignore = "needs Python with torch"]
fn a_listed_net_trains_as_it_does_in_pytorch() {
    compare_with_pytorch(NET, SAME_IN_PYTORCH);
}

/// `script` is given the first weights in `start`, and the last in `out`.
fn compare_with_pytorch(config: &str, script: &str) {
    for engine in ["native", "candle"] {
        let sandbox = Sandbox::with(config);
        let python = |script| {
            let output = Command::new("python")
                .args(["-c", script])
                .current_dir(sandbox.path(""))
                .output()
                .unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        python(IMAGES);
        sandbox.exits(0, "run c.toml --out start --set optimizer.step_size=0");
        sandbox.run(&format!("--set engine.kind={engine}"));
        python(script);
    }
}

#[test]
fn adam_has_a_certificate_only_with_noise_and_without_an_average() {
    let sandbox = Sandbox::with(SMALL);
    let certificate = |flags: &str| {
        let adam = "--set optimizer.kind=adam --set optimizer.step_size=0.003";
        sandbox.run(&format!("{adam} {flags}"))[0].bound("sgld-certificate").unwrap().value
    };
    assert!(certificate("--set optimizer.noise_std=0.02").is_some_and(|value| value < 0.9));
    assert_eq!(certificate("--unset optimizer.inverse_temperature"), None);
    assert_eq!(certificate("--set optimizer.average=0.9"), None);
}

#[test]
fn a_list_that_makes_no_net_is_refused_with_the_cause() {
    for (list, words) in [
        ("'conv'", "entry 1: missing key `filters`"),
        ("'relu', 'gelu'", "entry 2: unknown kind `gelu`"),
        ("{ kind = 'dense', widht = 3 }", "unknown key `widht`"),
        ("{ kind = 'dense', width = 0 }", "is 0"),
        ("{ kind = 'conv', filters = 2, stride = 0 }", "above 0"),
        ("{ kind = 'conv', filters = 2, padding = 3 }", "less than"),
        ("{ kind = 'conv', filters = 2, padding = 'full' }", "\"same\" or a whole number"),
        ("{ kind = 'max-pool', size = 9999999999, padding = 'same' }", "does not fit"),
        ("{ kind = 'dropout', rate = 1.0 }", "below 1"),
        ("{ kind = 'skip', layers = ['max-pool'] }", "shortcut"),
        ("{ kind = 'join', branches = [[], ['max-pool']] }", "sides must agree"),
        ("{ kind = 'join', branches = [] }", "no branches"),
    ] {
        let config = format!(
            "data = {{ source = 'pure-noise', dimension = [1, 6, 6] }}
        optimizer.kind = 'sgd'
        model.layers = [{list}]"
        );
        Sandbox::with(&config).refuses("check c.toml", &[words]);
    }
}

#[test]
fn views_change_the_predictions_and_not_the_training() {
    let sandbox = Sandbox::with(
        r#"
        data = { source = "fashion-mini", train_size = 200 }
        model.layers = [{ kind = "conv", filters = 4 }, "batch-norm", "relu", "max-pool"]
        model.views = ["flip"]
        augment = { shift = 1, flip = true, warp = 0.05, elastic = 0.05, mixup = 0.2 }
        optimizer = { kind = "sgd", steps = 200, batch_size = 16, average = 0.9 }
        log.evals = 1
    "#,
    );
    let [viewed, plain] = ["", "--unset model.views"].map(|flags| {
        let run = sandbox.run(flags).remove(0);
        assert!(run.test.unwrap().error.unwrap() < 0.45);
        (
            sandbox.read(format!("out/{}/weights.safetensors", run.name)),
            sandbox.exits(0, &format!("predict out/{} fashion-mini", run.name)).0,
        )
    });
    assert!(viewed.0 == plain.0 && viewed.1 != plain.1);
}

const SAME_AS_ENSEMBLE: &str = "
import json
import numpy as np, torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(168, 5, bias=False), nn.Linear(5, 3)])
        self.norms = nn.ModuleList([nn.BatchNorm1d(5)])
        self.norms[0].weight.requires_grad = False
    def forward(self, x):
        return self.layers[1](self.norms[0](self.layers[0](x.flatten(1))).tanh())

x, y = (torch.tensor(np.load('images.npz')[name]) for name in 'xy')
nets = nn.ModuleDict({'members': nn.ModuleList([Net() for _ in range(3)])})
nets.load_state_dict(load_file('start/seed=0/weights.safetensors'))
for net in nets.members:
    net.norms[0].reset_running_stats()
    sgd = torch.optim.SGD(net.parameters(), 0.1, momentum=0.5)
    for step in range(10):
        sgd.zero_grad()
        F.cross_entropy(net(x), y).backward()
        sgd.step()
ours = load_file('out/seed=0/weights.safetensors')
for name, theirs in nets.state_dict().items():
    if theirs.is_floating_point():
        assert torch.allclose(ours[name], theirs, atol=2e-5), (name, ours[name] - theirs)
assert not torch.equal(ours['members.0.layers.1.weight'], ours['members.1.layers.1.weight'])
loss = F.cross_entropy(sum(net(x) for net in nets.eval().members) / 3, y)
assert abs(json.load(open('out/seed=0/summary.json'))['train']['loss'] - loss) < 1e-4
";

#[test]
#[ignore = "needs Python with torch"]
fn each_member_trains_as_a_net_of_its_own_does_in_pytorch() {
    let config = r#"
        data = { source = "images.npz", test_fraction = 0.0, duplicates = "chance" }
        model = { members = 3, layers = [{ kind = "dense", width = 5 }, "batch-norm", "tanh"] }
        optimizer = { kind = "sgd", steps = 10, batch_size = "full", step_size = 0.1, momentum = 0.5 }
    "#;
    compare_with_pytorch(config, SAME_AS_ENSEMBLE);
}

#[test]
fn an_ensemble_is_certified_by_its_picks_and_takes_no_noise() {
    let sandbox = Sandbox::with(
        r#"
        data = { source = "fashion-mini", train_size = 400 }
        model = { kind = "mlp", members = 3 }
        optimizer = { kind = "sgd", steps = 400 }
        measure.names = "all"
        pick = {}
    "#,
    );
    let run = sandbox.run("").remove(0);
    let value = |id| run.bound(id).unwrap().value;
    assert!(value("sgd-compression").is_some_and(|value| value < 0.8));
    assert_eq!([value("pac-bayes-gaussian"), value("vc")], [None, None]);
    sandbox.exits(0, &format!("predict out/{} fashion-mini", run.name));
    sandbox.refuses("check c.toml --set optimizer.kind=sgld", &["model.members", "noise"]);
    sandbox.refuses("check c.toml --set model.kind=linear", &["model.members", "init_scale"]);
}
