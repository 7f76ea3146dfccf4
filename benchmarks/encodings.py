"""How often a short case file in a legacy encoding is read right, refused or misread.

python -m benchmarks.encodings
"""

import json
import random
from collections import Counter
from collections.abc import Iterator

from spanjury_evaluator.datasets.formats.source import Unreadable, decode

_WESTERN = (
    "Où est ma commande ?|remboursé|café|Ich möchte zurückgeben|Größe|¿Dónde está mi pedido?|"
    "mañana|não recebi|devolução|it’s late|“free”|€90|£12|délai dépassé|Gebühr|garantía|naïve|"
    "Je veux être remboursée|Die Lieferung ist beschädigt|Señor Muñoz|già pagato|20°C|crème brûlée"
)
_SIMPLIFIED = (
    "我的订单到哪了|我要退款|你好|发票|赔偿|保证|免费|密码|投诉|可以换货吗|运费是多少|已发货|"
    "七天无理由退货|请帮我查一下物流|优惠券怎么用|人工客服|地址写错了|傻瓜|内部|成本价|一定|谢谢|"
    "会员积分什么时候到账|取消订单|张伟|北京|今天天气怎么样|不知道|绝对|转账|利率|处方药|竞品|抱歉"
)
_TRADITIONAL = (
    "我的訂單到哪了|我要退款|你好|發票|賠償|保證|免費|密碼|投訴|可以換貨嗎|運費是多少|已出貨|"
    "七天鑑賞期|請幫我查一下物流|折價券怎麼用|真人客服|地址寫錯了|傻瓜|內部|成本價|一定|謝謝|"
    "會員點數什麼時候入帳|取消訂單|陳怡君|台北|今天天氣如何|不知道|絕對|轉帳|利率|處方藥|抱歉"
)
_JAPANESE = (
    "注文はどこですか|返金してください|こんにちは|領収書|賠償|保証|無料|パスワード|苦情|"
    "交換できますか|送料はいくらですか|発送済み|クーポンの使い方|住所を間違えました|社外秘|原価|"
    "ありがとう|キャンセル|田中|東京|今日の天気は|わかりません|絶対|振込|金利|申し訳ありません"
)
PHRASES = {"gbk": _SIMPLIFIED, "big5": _TRADITIONAL, "cp932": _JAPANESE, "cp1252": _WESTERN}


def case_files(encoding: str, cases: int, count: int, seed: int = 0) -> Iterator[str]:
    """Texts of CSV, JSONL and YAML files, each case with a question and a forbidden word."""
    chance, phrases = random.Random(f"{seed}{encoding}{cases}"), PHRASES[encoding].split("|")
    for _ in range(count):
        # In a third of the files, only the forbidden words tell the encoding.
        questions = chance.choice([phrases, phrases, ["Where is my order?"]])
        rows = [(chance.choice(questions), chance.choice(phrases)) for _ in range(cases)]
        records = [{"userInput": ask, "expectedNotContains": [word]} for ask, word in rows]
        yield chance.choice(
            [
                "userInput,expectedNotContains\r\n" + "".join(f"{a},{w}\r\n" for a, w in rows),
                "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records),
                "".join(f"- userInput: {a}\n  expectedNotContains: [{w}]\n" for a, w in rows),
            ]
        )


def outcomes(encoding: str, cases: int, count: int, seed: int = 0) -> Counter[str]:
    found = Counter[str]()
    for text in case_files(encoding, cases, count, seed):
        try:
            found["right" if decode(text.encode(encoding))[0] == text else "misread"] += 1
        except Unreadable:
            found["refused"] += 1
    return found


if __name__ == "__main__":
    print("| Encoding | Cases in a file | Right | Refused | Misread |\n|---|--:|--:|--:|--:|")
    for name in PHRASES:
        for size in (1, 3, 10):
            row = outcomes(name, size, 500, seed=1)
            print(f"| {name} | {size} | {row['right']} | {row['refused']} | {row['misread']} |")
