"""The forms in which passwords, keys and tokens are written.

A pattern and one of its hints must also match with every digit of the text made a zero.
"""

from __future__ import annotations

from typing import NamedTuple

# In escaped, double or single quotes, or bare. A list of settings goes on after a comma.
_VALUE = (
    r"""(?:\\{1,7}"((?:(?!\\{1,7}").){1,4000})|"((?:\\.|[^"\\\n]){1,4000})"""
    r"""|'((?:'"'"'|'\\''|[^'\n]){1,4000})"""
    r"""|((?:\\ |(?![,;&][\w.-]{1,60}=|;\.?/|&&|\\{1,7}")[^\s"']){1,4000}))"""
)


class Label(NamedTuple):
    # It ends where the value begins, and its group is the name that tells if that is a secret.
    pattern: str
    value: str = _VALUE
    # A text without this is not searched, which saves compiling the pattern.
    mark: str = ""


class Rule(NamedTuple):
    # In lower case. Only the lines that hold one of them are searched.
    hints: str
    # The one group that takes part in a match is the secret.
    pattern: str


_NAME = r"([\w.-]{2,80})"
_SURE_NAME = r"(?i:passw(?:or)?d|secret|token|api_?key)"
# The rest of one command, up to an option.
_THEN = r"\b[^\n;|&]{0,300}? "
# A command that reads a password from its input.
_READS = (
    r"(?:[^\n;|&]{0,300}--(?:password-stdin|with-token|passphrase-fd)"
    r"| ?\b(?:kinit|chpasswd|sudo -S|passwd --stdin)\b)"
)
_READS_HINTS = "-stdin with-token passphrase-fd kinit chpasswd sudo"
LABELS = [
    Label(
        rf"""(?<![\w.-]){_NAME}(?:\\{{0,7}}["']\]?)?"""
        r"(?:[ \t]{1,40}=>?[ \t]{0,40}|=>[ \t]?|=(?!=)| ?[:?]= ?|[ \t]{0,40}:(?!:)[ \t]{0,40})"
        r"(?!(?i:bearer|basic|token|negotiate|ntlm|digest|apikey) |[|>][+-]?\r?$)"
    ),
    Label(
        rf"""(?<![^\s"'])(?:--?(?:g?env|[a-z]{{0,4}}mca) +|--?|set(?:env)? +){_NAME}"""
        r"""(?:[ \t]{1,40}|["'], ?)(?!["']?-(?!(?=\w{6})\w*\d))"""
    ),
    Label(
        rf"<(?:\w+:)?{_NAME}(?: [^<>\n]{{0,200}})?>",
        r"(?:<!\[CDATA\[(.{1,4000}?)\]\]>|([^<\n]{1,4000}))</",
    ),
    # As in <add key="password" value="X"/>, and the same in JSON.
    Label(
        rf"""\b(?:name|key|Name|Key)"?[=:] ?["']{_NAME}["'],? +"?[Vv]alue"?[=:] ?""", mark="alue"
    ),
    Label(rf"""(?:env|setdefault|[Pp]roperty|\.set)\(["']{_NAME}["'], ?(?=["'])""", mark="("),
    Label(rf"""["']{_NAME}["']: ?\[(?=["'])""", mark="["),
    Label(rf"\b(?:git config(?: --\w+)*|config set \S*:) ?{_NAME} +", mark="config "),
    # In YAML and INI files, a bare value goes on to the end of its line.
    Label(
        r"^[ \t]{0,40}([\w.-]{0,60}pass(?:word|wd|phrase))(?: +=|:) +",
        r"""(?!["'|>])(?=\S*[\d_@!%-])([^\s=:,;#]+(?: [^\s=:,;#]+){1,7})\r?$""",
        mark="pass",
    ),
]
RULES = [
    Rule("bearer", r"(?:Bearer|(?<=: )bearer) +([\w.~+/=-]{4,})"),
    Rule(
        "authorization",
        r"""(?i:authorization\\?["']?[:=] *\\?["']?"""
        r"(?:basic|token|bearer|negotiate|ntlm|oauth|(?:api-?)?key) +)"
        r"([\w.~+/=:-]+)",
    ),
    Rule(
        "authorization",
        r'Digest .{0,400}?response="(\w+)"|Authorization: AWS.{0,400}?Signature=(\w+)',
    ),
    Rule("://", r"""://[^/\s:@"']{0,80}:(?!\d+/)([^\s@"']{1,200}(?:@[^\s/@"',]{1,200})*)@"""),
    Rule("://", r"://((?=[\w-]*\d)[\w-]{20,200}|[A-Za-z]{24,200})@"),
    Rule("@tcp(", r"\w:([^\s:@]{1,200})@tcp\("),
    Rule("cookie:", r"""[Cc]ookie: +(\w+=[^"'\n]+)"""),
    Rule("sig", r"""[?&](?:sig|(?:X-\w+-)?Signature)=([^\s&"']+)"""),
    Rule(
        "hook telegram",
        r"(?:hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|office\.com/webhook\w*/"
        r"|api\.telegram\.org/bot)([\w/:@-]{8,})",
    ),
    Rule(
        "password", rf"\b(?:machine|login) +\S+ +password +{_VALUE}|^[ \t]*password[ \t]+(\S+)\r?$"
    ),
    Rule("machine", rf"\bmachine +\S+ +login +\S+ +(?:password +\S+ +)?account +{_VALUE}"),
    Rule("machine", rf"\bmachine\s+\S+(?:\s+(?:login|account|port)\s+\S+)*\s+password\s+{_VALUE}"),
    Rule(
        "password",
        r"(?i:\b(?:user|role) +\S+ +(?:with +)?(?:login +|encrypted +)?password) +'([^'\n]+)'",
    ),
    # A line of .pgpass, a hashed password, and an X server's cookie.
    Rule(":5432: :0000:", r"^[\w.*-]+:\d{4}:[A-Za-z*][\w*-]*:[a-z][\w.-]*:([^\s:]+)\r?$"),
    Rule(":$", r":(\$(?:\d[aby]?|y|apr\d|argon\w+)\$[\w./$=,+]{12,})"),
    Rule("magic-cookie", r"MIT-MAGIC-COOKIE-\d +([\da-f]{32})"),
    Rule("jdbc:oracle", r"jdbc:oracle:\w+:\w+/([^\s@]+)@"),
    # Only a space is between them, so the value must look like no word, number or path.
    Rule(
        "token passw secret key",
        r"(?i:token|passw(?:or)?d|secret|(?:api|access|secret)[ _]?key)(?: is)? +(?!0x)"
        r"(?=[\w+/=~-]*\d)(?=[\w+/=~-]*[A-Z]|[a-z\d-]{16})(?=\w*[a-z])(\w[\w+/=~-]{7,400})(?![\w+/=~-]|\.\w)",
    ),
    Rule("&quot;", rf"{_SURE_NAME}&quot; ?: ?&quot;(.{{1,400}}?)&quot;"),
    Rule("%3d %0d", rf"{_SURE_NAME}%\d[Dd]((?:(?!%\d\d)[^\s&]){{1,400}})"),
    Rule(
        "echo", rf"""\becho +(?:-n +)?{_VALUE}["']? *>>? *\S{{0,200}}{_SURE_NAME}(?:\.txt)?(?!\S)"""
    ),
    Rule("identified", rf"(?i:identified by) +{_VALUE}"),
    # Short options mean a password only to these tools.
    Rule("mysql mariadb", rf"\b(?:mysql|mariadb)[\w-]*{_THEN}-p{_VALUE}"),
    Rule("sshpass", rf"\bsshpass +-p *{_VALUE}"),
    Rule(
        "login mongo twine",
        rf"\b(?:(?:docker|podman|buildah|skopeo|registry|remote|oras|az|oc|cf) +login|mongo\w*"
        rf"|twine +upload)"
        rf"{_THEN}-p[ =]?{_VALUE}",
    ),
    Rule("login", rf"\b(?:wandb|vault|huggingface-cli|hf auth) +login +(?:-\S+ +)*(?!-){_VALUE}"),
    Rule(_READS_HINTS, rf"""\b(?:echo|printf) +(?:-n +|["']?%s\S* +)?{_VALUE}["']? *\|{_READS}"""),
    Rule("<<<", rf"{_READS}[^\n;|&<]{{0,300}}<<< *{_VALUE}"),
    Rule("htpasswd", rf"\bhtpasswd +-\w*b\w* +(?:-\w+ +)*\S+ +\S+ +{_VALUE}"),
    Rule("alias config", rf"\bmc +(?:alias set|config host add) +\S+ +\S+ +\S+ +{_VALUE}"),
    Rule("iinit", rf"(?:^|[+$] )iinit +(?!-){_VALUE}"),
    Rule("7z 0z unrar", rf"\b(?:\dz[ar]?|unrar) [a-z]{_THEN}-p{_VALUE}"),
    Rule("ssh-keygen", rf"""\bssh-keygen{_THEN}-[NP] +(?!""|''){_VALUE}"""),
    Rule("snmp", rf"\bsnmp[a-z]+{_THEN}-[cAX] +{_VALUE}"),
    Rule("redis-cli", rf"\bredis-cli{_THEN}-a +{_VALUE}"),
    Rule(
        "ipmitool sqlcmd zip mosquitto",
        rf"\b(?:ipmitool|sqlcmd|zip|unzip|mosquitto_\w+){_THEN}-P *{_VALUE}",
    ),
    Rule("ldap", rf"\bldap[a-z]+{_THEN}-w +{_VALUE}"),
    Rule("openssl", rf"\bopenssl{_THEN}(?:-[kK] +|-pass(?:in|out)? +pass:){_VALUE}"),
    Rule(
        "curl lftp smbclient",
        rf"""\b(?:curl|lftp|smbclient){_THEN}(?:-[a-zA-Z]{{0,4}}[uU] ?|--(?:proxy-)?user[ =])"""
        rf"""["']?[^\s:,%"']{{1,80}}[:,%](?!//){_VALUE}""",
    ),
    Rule("sqlplus", r"\bsqlplus +(?:-\w+ +)*\w+/([^\s@]+)"),
    Rule(
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hf_ sk- k_live_ k_test_ xox npm_ pypi- hvs.",
        r"(?<![A-Za-z0-9])(gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
        r"|(?:hf|npm|[sr]k_live|[sr]k_test)_[A-Za-z0-9]{20,}|(?:sk-|pypi-Ag|hvs\.)[\w-]{20,}"
        r"|xox[a-z]-[\w-]{10,})",
    ),
    Rule(
        "akia asia aiza ya00. ya29. dckr_pat_ eyj aaaab aaaac aaaae munge:",
        r"(?<![A-Za-z0-9])(A[KS]IA[A-Z0-9]{16}|(?:AIza|ya\d\d\.|dckr_pat_)[\w-]{20,}"
        r"|(?<![\w-])eyJ[\w-]{8,2000}\.[\w-]+\.[\w-]*|AAAA[BCE][\w+/]{60,}=*|MUNGE:[\w+/=]{20,}:)",
    ),
    Rule(
        "gldt- glft- glsoat- glrt- glcbt- glimt- glptt- glagent- gloas- gr1348941 gr0000000 akcp "
        "abia acca sg. sq0csp- xapp- dop_v dapi gocspx- age-secret nvapi- wandb_v crudjti",
        r"(?<![A-Za-z0-9])((?:gl(?:dt|ft|soat|rt|cbt|imt|ptt|agent|oas)-|GR\d{7}|AKCp|sq0csp-|xapp-"
        r"|dop_v\d_|GOCSPX-|AGE-SECRET-KEY-|nvapi-|wandb_v\d_)[\w-]{20,}|A(?:BIA|CCA)[A-Z0-9]{16}\b"
        r"|SG\.[\w-]{22}\.[\w-]{43}|dapi[\da-f]{32}|LS0tLS\dCRUdJTi[\w+/]{40,}=*)",
    ),
    # Mailchimp, Telegram, Twilio, and the secret that follows an AWS key's id.
    Rule("-us", r"\b([\da-f]{32}-us\d\d?)\b"),
    Rule(":aa", r"\b(\d{8,10}:AA[\w-]{33})(?![\w-])"),
    Rule("twilio", r"\b((?:AC|SK)[\da-f]{32})\b"),
    Rule("akia asia", r"\bA[KS]IA[A-Z0-9]{16}[:, ]([A-Za-z0-9+/]{40})(?![\w+/])"),
    Rule("softlayer", r"api\.softlayer\.com/soap/v[\d.]+/(\w{64})"),
]
# A launcher may label each line, as in "0: " or "[1,0]<stdout>:".
_NEXT_LINE = r"\r?\n(?: *\d+: |\[[\w,: ]{1,40}\](?:<\w+>:)?)?"
_YAML_NAME = rf"""^( *)(?:- )?["']?(?P<name>{_NAME[1:-1]})["']?"""
# Forms that span lines. A group `name`, if there is one, tells whether the last is a secret.
BLOCKS = [
    Rule(
        "PRIVATE KEY",
        r"(-{4,5} ?BEGIN [A-Z\d ]{0,20}PRIVATE KEY[A-Z ]{0,6}-{4,5}"
        rf"(?:{_NEXT_LINE}|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]+|[\w+/=\s>\\])*"
        r"(?:-{4,5} ?END [A-Z\d ]{0,30}KEY[A-Z ]{0,6}-{4,5})?)",
    ),
    Rule("Private-Lines:", r"Private-Lines: \d+\s+((?:[\w+/=]+\r?\n)*[\w+/=]+)$"),
    *(
        Rule(hint, rf"{_YAML_NAME}: [|>][+-]?\r?\n\1 +(\S[^\r\n]*(?:\r?\n\1 +\S[^\r\n]*)*)")
        for hint in (": |", ": >")
    ),
    Rule(
        "value:",
        rf"""\bname: +["']?(?P<name>{_NAME[1:-1]})["']?\s{{1,80}}value: +{_VALUE}""",
    ),
    *(
        Rule(hint, rf"{_YAML_NAME}:\r?\n\1 +(?:- )?([^\s:]{{6,4000}})\r?$")
        for hint in (":\n ", ":\r\n ")
    ),
    Rule("</name>", rf"<name>(?P<name>{_NAME[1:-1]})</name>\s{{0,80}}<value>([^<\n]{{1,4000}})<"),
    Rule("</", rf"<(?P<name>{_NAME[1:-1]})>\r?\n\s{{0,80}}([^<\s]{{1,4000}})\s{{1,80}}</"),
]
