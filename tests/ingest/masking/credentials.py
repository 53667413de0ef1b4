"""Made-up keys and hostile text, for the tests and the benchmark of masking."""

import re
import string

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "_-",
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + "234567",
    "d": string.digits,
}
# `<a48>` stands for 48 random characters of the alphabet `a`. The last such part is the secret.
KEY_FORMATS = """
    sk-<a48> sk-proj-<u156> sk-ant-api03-<u95> sk-ant-oat01-<u95> sk-or-v1-<h64> sk-<h32>
    sk-lf-<h8>-<h4>-<h4>-<h4>-<h12> gsk_<a52> xai-<a80> pplx-<a48> r8_<a37> hf_<a34> fw_3<a23>
    csk-<l48> nvapi-<u64> tgp_v1_<u43> esecret_<l26> AIza<u35> ya29.<u120> ya29.c.<u99>
    AQ.Ab<u48> GOCSPX-<u28>
    ABSK<a120> bedrock-api-key-<a200> AKIA<U16> <a52>JQQJ99<a26> sk_<h48> pa-<u43> jina_<a60>
    pcsk_<a6>_<a63> tvly-dev-<a32> fc-<h32> lsv2_pt_<h32>_<h10> lsv2_sk_<h32>_<h10> llx-<a48>
    dapi<h32> vck_<a56> pylf_v1_us_<a44> ghp_<a36> github_pat_<a22>_<a59> glpat-<u20> npm_<a36>
    pypi-AgE<u150> sk_live_<a24> whsec_a+/<a32> SK<h32> SG.<u22>.<u43> eyJ<u17>.eyJ<u60>.<u43>
    xoxb-<d12>-<d13>-<a24> xapp-1-A<U10>-<d13>-<h64> MT<a24>.<u6>.<u38> <d10>:AA<u33> EAAG<a180>
    https://chat.example/bot<d10>:AA<u33>/sendMessage https://chat.example/bot<d10>%3AAA<u33>/get
    https://hooks.slack.com/services/T<U8>/B<U10>/<a24>
    https://hooks.slack.com/triggers/T<U8>/<d13>/<h32>
    https://discord.com/api/webhooks/<d19>/<u68> https://open.feishu.cn/open-apis/bot/v2/hook/<h36>
    https://ferry.webhook.office.com/webhookb2/<h36>@<h36>/IncomingWebhook/<h32>/<h36>
    https://files.example/a.pdf?sp=r&sig=<a43>%3D https://files.example/a?X-Amz-Signature=<h64>
""".split()  # noqa: SIM905

HOSTILE_UNITS = [
    *("-----BEGIN PRIVATE KEY", "authorization:", "authorization: a", "bearer ", "bearer a"),
    *("://", "://a:", ":", "cookie:", "token", "token: a", "token = a", 'token:"', "--", "-"),
    *("token: !", "token = !", " --token A", " --token '", " --a-"),
    *(" --token ", " --a", "sk-", "hf_", "eyJ", "eyJaaaaaaaa.", "-eyJaaaaaaaa", "a", " "),
    *("-----BEGIN PRIVATE KEY-----", "token=$", "token=a(", "pwd=a.", "pwd: a[", "token='a ", "é"),
    *("cookie:a=$", "?sig=", "-xai-a", "-pa-", "-fw_", "A1", "token=a-", "token = a-", "pwd=${a"),
    *("curl -u ", " -u a:", "mysql -p", " -pa", "cookie:a=b;", "token=a1|", "token='a1 \""),
]


def made_up(template, chance):
    """A key in this format, and its secret part."""
    parts = []

    def fill(match):
        parts.append("".join(chance.choices(ALPHABETS[match[1]], k=int(match[2]))))
        return parts[-1]

    return re.sub(r"<(\w)(\d+)>", fill, template), parts[-1]


def private_key(chance, lines=4):
    body = "\n".join([*(made_up("<a64>", chance)[0] for _ in range(lines)), "Zq7x/A=="])
    return "-----BEGIN " + f"PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----"
