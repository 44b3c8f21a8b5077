import shlex
import subprocess
import sys

import pytest

from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.knowledge.schema import each
from mpidoctor.probe.environment import kept_variables
from mpidoctor.probe.hiding import hidden_text, hidden_words, known_secrets
from tests.report.test_redaction import redacted
from tests.support import LOGS

# FAKE stands at both ends of a secret that has a space or a quote in it.
COMMANDS = r"""
app --password FAKE1
app --password=FAKE1
app -password FAKE1
app --db-passwd 'FAKE two FAKE'
app '--password=FAKE two FAKE'
app --password 'FAKE'"'"'s FAKE'
app --password 'FAKE;a&FAKE'
app --api-key FAKEabc --apiKey FAKEdef --client_secret FAKE
app --key FAKE0a1b2c3d
app --auth bob:FAKE1
app --pass FAKE1 db.password=FAKE2 -Dstore.secret=FAKE3
env PGPASSWORD=FAKE1 HF_TOKEN=FAKE2 DB_PASS=FAKE3 MYSQL_PWD=FAKE4 app
mpiexec -genv MY_TOKEN FAKE1 -env LICENSE_KEY FAKE2 app
mpirun -x AWS_SECRET_ACCESS_KEY=/FAKE1 --mca orte_precondition_transports FAKE-2 app
srun --export=ALL,WANDB_API_KEY=FAKE1,A=1 app
sh -c 'true --password FAKE1; app --token "FAKE two FAKE"'
bash -lc 'export A_TOKEN=FAKE1; app'
app postgres://u:FAKE1@db/x redis://:FAKE@2FAKE@db https://u:FAKE/FAKE@db
app https://FAKE0123456789abcdefghij@git.example.org/x
app 'https://example.org/a?b=1&access_token=FAKE1&sig=FAKE2'
app '{"token":"FAKE1", "db": {"password": "FAKE \"two\" FAKE"}}'
app '{\"password\": \"FAKE1\"}' "{'api_key': 'FAKE2'}"
app '["--password", "FAKE1"]'
app 'Server=a;Uid=b;Pwd=FAKE1;' 'AccountName=x;AccountKey=FAKE2==;'
app '<password>FAKE1</password>'
app ghp_FAKEaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa AKIAFAKE000000000000 hf_FAKEaaaaaaaaaaaaaaaaaaaa
app sk-proj-FAKEaaaaaaaaaaaaaaaaaa xoxb-FAKE-0000000 eyJFAKEaaaaaa.FAKE.FAKE
app ya29.FAKEaaaaaaaaaaaaaaaaaaaa
app AIzaFAKEaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa sk_live_FAKEaaaaaaaaaaaaaaaaaaaa
curl -H 'Authorization: Bearer FAKE1' -H 'X-Api-Key: FAKE2' -H 'Authorization: Basic FAKE3=='
curl -s -u bob:FAKE1 https://example.org
curl -X POST https://hooks.slack.com/services/T000/B000/FAKE1
wandb login FAKE1
app --pwd FAKE1 --oauth2-bearer FAKE2 --token FAKE.abc --password -FAKE12 GITHUB_PAT=FAKE3
app bob:FAKE1@tcp(db)/x
curl --user=bob:FAKE1 -H 'Cookie: a=FAKE2; b=FAKE3'
mysql -u sim -pFAKE1 -h db7
docker login -u bob -p FAKE1
sh -c 'echo FAKE1 | docker login --password-stdin'
sshpass -p FAKE1 ssh a
redis-cli -h a -a FAKE1
aws configure set aws_secret_access_key FAKE1
echo machine urs login bob password FAKE1
keytool -storepass FAKE1 -keypass FAKE2
twine upload -u bob -p FAKE1
htpasswd -bc users bob FAKE1
mc alias set s3 https://example.org bob FAKE1
7z a -pFAKE1 out.7z
ssh-keygen -t rsa -N FAKE1
git config --global github.token FAKE1
sh -c 'echo FAKE1 | kinit; sudo -S true <<< FAKE2'
curl -H 'Authorization: Negotiate FAKE1==' -H 'PRIVATE-TOKEN: FAKE2'
app glrt-FAKEaaaaaaaaaaaaaaaaaaaa GR1348941FAKEaaaaaaaaaaaaaaaaaaaa AKCpFAKEaaaaaaaaaaaaaaaaaaaa
app jdbc:oracle:thin:bob/FAKE1@db 123456789:AAFAKEaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
""".strip().splitlines()
FILES = [
    "db:\n  password: |\n    FAKE one\n    FAKE two\n  port: 1",
    "- name: API_TOKEN\n  value: FAKE1",
    "password: FAKE1 and FAKE",
    "[db]\r\npassword = FAKE-1 FAKE\r\nbindpw=FAKE",
    "API_TOKEN := FAKE1",
    "token:\n  FAKE1abcd\nb: 1",
    "Using token FAKEabcdef0123456789; the password is FAKE1abcd",
    '{"api_key": ["FAKE1abcd"]} &quot;password&quot;:&quot;FAKE2&quot; a%26token%3DFAKE3%26b',
    "echo FAKE1 > ~/.hf_token",
    "<name>fs.s3a.secret.key</name>\n  <value>FAKE1</value>",
    "<password>\n  FAKE1\n</password> <secret><![CDATA[FAKE<2]]></secret>",
    '<add key="ApiKey" value="FAKE1"/> {"name": "DB_PASSWORD", "value": "FAKE2"}',
    'setenv("HF_TOKEN", "FAKE1")',
    "machine urs\n\tlogin bob\n\tpassword\tFAKE1\r\nmachine b login c account FAKE2 password FAKE3",
    "db.example.org:5432:sim:bob:FAKE1",
    "bob:$6$FAKEsalt$FAKEaaaaaaaaaaaa:19000:0",
    "CREATE USER bob WITH PASSWORD 'FAKE1';",
    "> set-cookie: id=FAKE1; b=FAKE2",
    "client-key-data: LS0tLS1CRUdJTiBFAKE" + "a" * 40,
    "AKIA0000000000000000:FAKE" + "a" * 36,
    "0: -----BEGIN RSA PRIVATE KEY-----\n0: FAKE\n0: FAKE\n0: -----END RSA PRIVATE KEY-----",
    "-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: GnuPG v2.0\n\nFAKE\n=FAKE",
    '---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nComment: "a"\nFAKE',
    "Private-Lines: 2\nFAKE\nFAKE\nPrivate-MAC: 0",
]
INNOCENT = r"""
srun -p partition -A m1234 -u -w n[1-2] --comment=password-study ./app
ssh -p 2222 login mkdir -p out
app --key-length 5 --keyframes 10 --key energy --sort-key time_step --monkey=banana12345
app --max-tokens 4096 --tokenizer bert-base --token-count=12 --passes 3 --pass 2 --bypass cache
app --password-file /etc/pw --token-file=t.txt --keyfile id_rsa --ssh-key ~/.ssh/id_rsa
app --credentials creds.json secret.txt token.dat passwords.csv --author Smith
app --sha256 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
app --commit da39a3ee5e6b4b0d3255bfef95601890afd80709 task-0123456789abcdefghijklm
app --no-password input.dat --use-token --out x --auth none
mpirun -x HF_TOKEN ./app -x UCX_IB_PKEY=0x8001 --mca btl_openib_pkey 0x8001
env TOKENIZERS_PARALLELISM=false PWD=/a SSH_AUTH_SOCK=/tmp/a TOKEN= ./app
sh -c 'app --token $TOKEN --password "$(cat pw)" --secret ${A}'
app https://example.org:8080/a@b ssh://git@example.org/x docker://ubuntu@sha256:0123
mysql -u sim -p simulations
app --eos-token '</s>' --cache-key 9f86d081884c7d659a2f --credentials /home/Bob/Creds
docker run -p 8080:80 image
echo unexpected token 0x00007f3a2b1c or token position12 in secret Config2.yaml
echo cmd=get kvsname=kvs_12_0 key=PMI_process_mapping
""".strip().splitlines()


@pytest.mark.parametrize("line", COMMANDS)
def test_a_secret_goes_from_a_command_a_text_and_a_report(line):
    words = hidden_words(shlex.split(line))
    assert "FAKE" not in " ".join(words)
    assert hidden_words(words) == words
    # In a text, quotes before a name do not show where its value ends.
    if "'--password=" not in line:
        assert "FAKE" not in hidden_text(f"+ {line}\n") + redacted(f"+ {line}\n")


@pytest.mark.parametrize("text", FILES)
def test_a_secret_goes_from_a_quoted_file_and_the_lines_keep_their_numbers(text):
    for hidden in (hidden_text(text), redacted(text)):
        assert "FAKE" not in hidden
        assert hidden.count("\n") == text.count("\n")


@pytest.mark.parametrize("line", INNOCENT)
def test_innocent_arguments_stay(line):
    assert hidden_words(shlex.split(line)) == shlex.split(line)
    assert hidden_text(line) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("app --token abc1 in.dat", "app --token (hidden) in.dat"),
        ("srun --export=A=1,TOKEN=abc1,B=2", "srun --export=A=1,TOKEN=(hidden),B=2"),
        ("sh -c 'TOKEN=abc1 ./app in.dat'", "sh -c TOKEN=(hidden) ./app in.dat"),
        ("sh -c 'TOKEN=abc1;./app'", "sh -c TOKEN=(hidden);./app"),
        ("sh -c 'app --token \\\n abc1'", "sh -c app --token \\\n (hidden)"),
        ("start -e TOKEN abc1 app", "start -e TOKEN (hidden) app"),
        ("""app '{"auth":{"pass":"abc1"}}'""", 'app {"auth":{"pass":"(hidden)"}}'),
        ("app pg://bob:abc1@db/x", "app pg://bob:(hidden)@db/x"),
        ("""app '{"token":"abc1","n":2}'""", 'app {"token":"(hidden)","n":2}'),
        ("app --token abcd1234 --tag=abcd1234", "app --token (hidden) --tag=(hidden)"),
    ],
)
def test_only_the_secret_goes(line, expected):
    assert " ".join(hidden_words(shlex.split(line))) == expected


def test_a_kept_variable_holds_no_secret():
    environment = {
        "A_TOKEN": "FAKE12345",
        "I_MPI_CMD": "mpirun app FAKE",
        "OMPI_ARGV": "FAKE",
        "OMPI_MCA_mca_base_env_list": "A=1;B_TOKEN=FAKE;C=2",
        "OMPI_MCA_plm_rsh_agent": "sshpass -p FAKE ssh",
        "UCX_IB_PKEY": "0x8001",
        "UCX_LOG_FILE": "/tmp/FAKE12345.log",
    }
    assert kept_variables(environment) == {
        "OMPI_MCA_mca_base_env_list": "A=1;B_TOKEN=(hidden);C=2",
        "OMPI_MCA_plm_rsh_agent": "sshpass -p (hidden) ssh",
        "UCX_IB_PKEY": "0x8001",
        "UCX_LOG_FILE": "/tmp/(hidden).log",
    }


def test_a_secret_that_is_also_a_word_is_not_looked_for_elsewhere():
    environment = {"DB_PASSWORD": "memory", "DATABASE": "pg://a:hunter2@b", "PWD": "/home/a/run"}
    assert known_secrets(["app", "--password", "12"], environment) == {"hunter2"}


def test_no_known_message_is_changed():
    samples = [x for entry in load_knowledge().signatures.values() for x in each(entry.sample)]
    lines = [line for path in LOGS for line in path.read_text().splitlines()]
    assert [text for text in samples + lines if hidden_text(text) != text] == []


def test_a_plain_command_compiles_no_rule():
    code = """
import re
from mpidoctor.probe import hiding, secret_rules
compiled, compile = [], re.compile
re.compile = lambda *arguments: compiled.append(arguments) or compile(*arguments)
hiding.hidden_words("srun -N 2 -p main ./app in.dat".split(), hiding.named_secrets({"PWD": "/"}))
assert not compiled
"""
    subprocess.run([sys.executable, "-c", code], check=True)
