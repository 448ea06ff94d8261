# The best known plan of each `shop` template with --toolset endpoints.
status-count: |
  found = list_orders(status=status, per_page=1)
  found["total"]
city-count: |
  found = list_customers(city=city, per_page=1)
  found["total"]
large-orders: |
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  sum(1 for o in orders if o["amount"] > floor)
low-stock: |
  products_1 = list_products(per_page=100)
  products_rest = [list_products(per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  sum(1 for p in products if p["stock"] < ceiling)
orders-since: |
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  sum(1 for o in orders if o["date"] >= day)
other-categories: |
  every = list_products(per_page=1)
  some = list_products(category=category, per_page=1)
  every["total"] - some["total"]
city-segment-count: |
  found = list_customers(city=city, segment=segment, per_page=1)
  found["total"]
bulk-by-status: |
  orders_1 = list_orders(status=status, per_page=100)
  orders_rest = [list_orders(status=status, per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  sum(1 for o in orders if o["quantity"] >= least)
price-of: |
  found = list_products(title=title)
  found["rows"][0]["price"]
amount-of: |
  found = get_order(order_id=order)
  found["amount"]
stock-of: |
  found = get_product(product_id=product)
  found["stock"]
all-amounts: |
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  round(sum(o["amount"] for o in orders), 2)
all-stock: |
  products_1 = list_products(per_page=100)
  products_rest = [list_products(per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  sum(p["stock"] for p in products)
status-total: |
  orders_1 = list_orders(status=status, per_page=100)
  orders_rest = [list_orders(status=status, per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  round(sum(o["amount"] for o in orders), 2)
category-stock: |
  products_1 = list_products(category=category, per_page=100)
  products_rest = [list_products(category=category, per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  sum(p["stock"] for p in products)
customer-total: |
  orders_1 = list_orders(customer_id=customer, per_page=100)
  orders_rest = [list_orders(customer_id=customer, per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  round(sum(o["amount"] for o in orders), 2)
product-units: |
  orders_1 = list_orders(product_id=product, per_page=100)
  orders_rest = [list_orders(product_id=product, per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  sum(o["quantity"] for o in orders)
month-total: |
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  round(sum(o["amount"] for o in orders if o["date"][:7] == month), 2)
small-order-units: |
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  sum(o["quantity"] for o in orders if o["amount"] < ceiling)
average-price: |
  products_1 = list_products(category=category, per_page=100)
  products_rest = [list_products(category=category, per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  prices = [p["price"] for p in products]
  sum(prices) / len(prices)
three-orders: |
  found = [get_order(order_id=key) for key in [a, b, last]]
  round(sum(one["amount"] for one in found), 2)
city-orders: |
  customers_1 = list_customers(city=city, per_page=100)
  customers_rest = [list_customers(city=city, per_page=100, page=n) for n in range(2, customers_1["pages"] + 1)]
  customers = [row for page in [customers_1, *customers_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  local = {c["customer_id"] for c in customers}
  sum(1 for o in orders if o["customer_id"] in local)
category-orders: |
  products_1 = list_products(category=category, per_page=100)
  products_rest = [list_products(category=category, per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  some = {p["product_id"] for p in products}
  sum(1 for o in orders if o["product_id"] in some)
country-products: |
  firms = list_suppliers(country=country, per_page=100)
  found = [list_products(supplier_id=s["supplier_id"], per_page=1) for s in firms["rows"]]
  sum(one["total"] for one in found)
dear-product-orders: |
  products_1 = list_products(per_page=100)
  products_rest = [list_products(per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  some = {p["product_id"] for p in products if p["price"] > floor}
  sum(1 for o in orders if o["product_id"] in some)
segment-total: |
  customers_1 = list_customers(segment=segment, per_page=100)
  customers_rest = [list_customers(segment=segment, per_page=100, page=n) for n in range(2, customers_1["pages"] + 1)]
  customers = [row for page in [customers_1, *customers_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  local = {c["customer_id"] for c in customers}
  round(sum(o["amount"] for o in orders if o["customer_id"] in local), 2)
named-total: |
  named = list_customers(name=name)
  key = named["rows"][0]["customer_id"]
  orders_1 = list_orders(customer_id=key, per_page=100)
  orders_rest = [list_orders(customer_id=key, per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  round(sum(o["amount"] for o in orders), 2)
company-stock: |
  firm = list_suppliers(company=company)
  found = list_products(supplier_id=firm["rows"][0]["supplier_id"], per_page=100)
  sum(p["stock"] for p in found["rows"])
who-ordered: |
  found = get_order(order_id=order)
  buyer = get_customer(customer_id=found["customer_id"])
  buyer["name"]
never-in-status: |
  every = list_customers(per_page=1)
  orders_1 = list_orders(status=status, per_page=100)
  orders_rest = [list_orders(status=status, per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  every["total"] - len({o["customer_id"] for o in orders})
prices-per-order: |
  some = list_orders(customer_id=customer, per_page=100)
  found = [get_product(product_id=o["product_id"]) for o in some["rows"]]
  round(sum(p["price"] for p in found), 2)
city-status-total: |
  customers_1 = list_customers(city=city, per_page=100)
  customers_rest = [list_customers(city=city, per_page=100, page=n) for n in range(2, customers_1["pages"] + 1)]
  customers = [row for page in [customers_1, *customers_rest] for row in page["rows"]]
  orders_1 = list_orders(status=status, per_page=100)
  orders_rest = [list_orders(status=status, per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  local = {c["customer_id"] for c in customers}
  round(sum(o["amount"] for o in orders if o["customer_id"] in local), 2)
category-month-units: |
  products_1 = list_products(category=category, per_page=100)
  products_rest = [list_products(category=category, per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  some = {p["product_id"] for p in products}
  sum(o["quantity"] for o in orders if o["product_id"] in some and o["date"][:7] == month)
country-total: |
  suppliers_1 = list_suppliers(country=country, per_page=100)
  suppliers_rest = [list_suppliers(country=country, per_page=100, page=n) for n in range(2, suppliers_1["pages"] + 1)]
  suppliers = [row for page in [suppliers_1, *suppliers_rest] for row in page["rows"]]
  products_1 = list_products(per_page=100)
  products_rest = [list_products(per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  firms = {s["supplier_id"] for s in suppliers}
  some = {p["product_id"] for p in products if p["supplier_id"] in firms}
  round(sum(o["amount"] for o in orders if o["product_id"] in some), 2)
city-category-count: |
  customers_1 = list_customers(city=city, per_page=100)
  customers_rest = [list_customers(city=city, per_page=100, page=n) for n in range(2, customers_1["pages"] + 1)]
  customers = [row for page in [customers_1, *customers_rest] for row in page["rows"]]
  products_1 = list_products(category=category, per_page=100)
  products_rest = [list_products(category=category, per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  local = {c["customer_id"] for c in customers}
  some = {p["product_id"] for p in products}
  sum(1 for o in orders if o["customer_id"] in local and o["product_id"] in some)
buyers-of-category: |
  products_1 = list_products(category=category, per_page=100)
  products_rest = [list_products(category=category, per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  some = {p["product_id"] for p in products}
  len({o["customer_id"] for o in orders if o["product_id"] in some})
dearest-in-category: |
  products_1 = list_products(category=category, per_page=100)
  products_rest = [list_products(category=category, per_page=100, page=n) for n in range(2, products_1["pages"] + 1)]
  products = [row for page in [products_1, *products_rest] for row in page["rows"]]
  max((p["price"], p["title"]) for p in products)[1]
top-customer: |
  customers_1 = list_customers(city=city, per_page=100)
  customers_rest = [list_customers(city=city, per_page=100, page=n) for n in range(2, customers_1["pages"] + 1)]
  customers = [row for page in [customers_1, *customers_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  names = {c["customer_id"]: c["name"] for c in customers}
  sold = [o for o in orders if o["customer_id"] in names]
  names[max((sum(o["amount"] for o in sold if o["customer_id"] == key), key) for key in names)[1]]
paid-minus-other: |
  paid_1 = list_orders(status="paid", per_page=100)
  paid_rest = [list_orders(status="paid", per_page=100, page=n) for n in range(2, paid_1["pages"] + 1)]
  paid = [row for page in [paid_1, *paid_rest] for row in page["rows"]]
  other_1 = list_orders(status=status, per_page=100)
  other_rest = [list_orders(status=status, per_page=100, page=n) for n in range(2, other_1["pages"] + 1)]
  other = [row for page in [other_1, *other_rest] for row in page["rows"]]
  round(sum(o["amount"] for o in paid) - sum(o["amount"] for o in other), 2)
city-average: |
  customers_1 = list_customers(city=city, per_page=100)
  customers_rest = [list_customers(city=city, per_page=100, page=n) for n in range(2, customers_1["pages"] + 1)]
  customers = [row for page in [customers_1, *customers_rest] for row in page["rows"]]
  orders_1 = list_orders(per_page=100)
  orders_rest = [list_orders(per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  local = {c["customer_id"] for c in customers}
  amounts = [o["amount"] for o in orders if o["customer_id"] in local]
  sum(amounts) / len(amounts)
branch-on-stock: |
  one = get_product(product_id=product)
  orders_1 = list_orders(product_id=product, per_page=100)
  orders_rest = [list_orders(product_id=product, per_page=100, page=n) for n in range(2, orders_1["pages"] + 1)]
  orders = [row for page in [orders_1, *orders_rest] for row in page["rows"]]
  round(sum(o["amount" if one["stock"] < 200 else "quantity"] for o in orders), 2)
branch-on-amount: |
  found = [get_order(order_id=key) for key in [a, b]]
  buyer = get_customer(customer_id=max((o["amount"], o["customer_id"]) for o in found)[1])
  buyer["name"]
